-- A lock is a hash with a TTL. Redisson looks only at whether it exists, and at its own field. A grant of ours has two:
--
--   <field>    1, as Redisson's count of entries
--   redlatch   <highest token> <owner>
--
-- Tokens come from a counter, or else from the clock. Then nothing remembers them once the key has gone, so after a release
-- the second field stays until the clock has passed the highest. That holds up Redisson, but not an acquire of ours.
--
-- Repeats are harmless: each operation looks for its own field, never counts it up, and never shortens a live grant.
local GRANTED, BUSY, BUSY_SILENT, DONE, GONE, LATE, NO_LOCK, NO_COUNTER = 1, 2, 3, 4, 5, 6, 7, 8
local NOTE, EXACT = 'redlatch', 2 ^ 53

-- read returns whether field has the lock, and the highest token and the owner if the key is one of ours.
local function read(key, field)
  local values = redis.pcall('HMGET', key, field, NOTE)
  if values.err and not find(values.err, 'WRONGTYPE', 1, true) then call('HMGET', key, field) end  -- fails the script
  local highest, owner = match(values[2] or '', '^(%d+) (.*)')
  return highest and values[1], highest and tonumber(highest), owner
end

-- readCounter returns nil for anything that cannot be counted up exactly.
local function readCounter(counter)
  local kind = call('TYPE', counter).ok
  if kind == 'none' then return 0 end
  local text = kind == 'string' and call('GET', counter)
  local count = text and (text == '0' or find(text, '^[1-9]%d*$')) and tonumber(text)
  return count and count + 1 < EXACT and count or nil
end

-- untilPast returns the milliseconds until the clock is above token.
local function untilPast(token)
  return format('%d', math.floor((token - now) / 1000) + 1)
end

local mayExpire
-- acquire replies GRANTED with the first token, or BUSY with the holder's PTTL. Nobody announces the end of a BUSY_SILENT.
local function acquire(key, counter, field, lease, tokens, owner)
  if now > deadline then return LATE end
  local kind = call('TYPE', key).ok
  if kind == 'string' then return BUSY_SILENT, call('PTTL', key) end
  if kind ~= 'none' and kind ~= 'hash' then return NO_LOCK end

  local highest = 0
  if kind == 'hash' then
    local mine
    mine, highest = read(key, field)
    local onlyForClock = not mine and highest and not counter and call('HLEN', key) == 1
    if not mine and not onlyForClock then return BUSY, call('PTTL', key) end
    call('PEXPIRE', key, lease, 'GT')
    if counter then return GRANTED, highest end
  end

  -- A script that fails keeps its writes, and a lock without a TTL would stay for ever. So fail first.
  mayExpire = mayExpire or allowed('PEXPIRE', key, lease) or call('PEXPIRE', key, lease)
  local first = math.max(now, highest + 1)
  if counter then
    if not readCounter(counter) then return NO_COUNTER end
    first = call('INCR', counter)
  end
  call('HSET', key, field, '1', NOTE, format('%d ', first + tokens - 1) .. owner)
  if kind == 'none' then call('PEXPIRE', key, lease) end
  return GRANTED, first
end

local function renew(key, counter, field, lease, floor)
  local mine, highest, owner = read(key, field)
  if not mine then return GONE end
  call('PEXPIRE', key, lease, 'GT')
  if not floor or floor <= highest then return DONE end

  if counter then
    local count = readCounter(counter)
    if not count then return NO_COUNTER end
    if floor > count then call('INCRBY', counter, format('%d', floor - count)) end
  elseif floor >= now then
    call('PEXPIRE', key, untilPast(floor), 'GT')
  end
  call('HSET', key, NOTE, format('%d ', floor) .. owner)
  return DONE
end

-- announce returns how many subscribers of this server have heard. SPUBLISH fails for a channel in another node's slot.
local function announce(command, channel)
  local heard = allowed(command, channel, '0') and redis.pcall(command, channel, '0')
  return type(heard) == 'number' and heard or 0
end

-- release replies DONE with the number of listeners.
local function release(key, field, channel)
  local mine, highest = read(key, field)
  if not mine then return GONE end
  if not fenced and highest >= now then
    call('HDEL', key, field)
    call('PEXPIRE', key, untilPast(highest))
  else
    call('HDEL', key, field, NOTE)
  end
  return DONE, math.max(announce('PUBLISH', channel), announce('SPUBLISH', channel))
end
