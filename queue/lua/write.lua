-- What the scripts that change a queue share.
--#include queue.lua

-- insist lets the script go on where Redis is full: once it has made a write that needs no memory, it may make any.
local function insist() call('HDEL', state, '') end

local function nextSweep() return now + math.floor(retention / 4) end

-- open makes whichever of the keys is missing, and ends a rest. Its first write needs memory, so it fails on a full server
-- unless the script has insisted.
local function open()
  local grouped, marked = hasGroup(), call('ZSCORE', due, '')
  if grouped and marked and header.format and not header.resting then return end

  call('HSET', state, 'format', '1', 'hungry', '1')
  if not header.format then
    header.sweep = nextSweep()
    call('HSET', state, 'sweep', int(header.sweep))
  end
  if not grouped then
    call('XGROUP', 'CREATE', jobs, GROUP, '0', 'MKSTREAM')
    call('UNLINK', due)
    call('HDEL', state, 'largest', 'large')
  elseif not (marked and header.format) then
    header.mend = '-'
    call('HSET', state, 'mend', '-')
  end
  -- The mark tells an empty set from a lost one. It also keeps the key there, without which Cluster would refuse every
  -- script for as long as the slot is migrating.
  call('ZADD', due, '+inf', '')
  for i = 1, 3 do call('PERSIST', KEYS[i]) end
  call('HDEL', state, 'resting')
  header.hungry, header.resting = true, false
end

-- hint wakes the workers, if any has found too little to do since the last hint.
local function hint()
  if not header.hungry then return end
  header.hungry = false
  call('HDEL', state, 'hungry')
  if allowed('PUBLISH', channel, '') then redis.pcall('PUBLISH', channel, name) end
end

local function give(entry, consumer, ticket)
  call('XCLAIM', jobs, GROUP, consumer, '0', entry, 'RETRYCOUNT', int(ticket), 'JUSTID')
end

local function park(entry, ticket, at)
  give(entry, PARKED, ticket)
  call('ZADD', due, int(at), entry)
end

local function bury(entry, ticket, reason)
  give(entry, DEAD, ticket)
  call('HSET', state, 'e:' .. entry, int(now) .. ' ' .. reason)
end
