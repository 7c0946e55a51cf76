-- Every operation of a countdown latch; docs/coordination.md lists the fields. Each setting of the count starts a round
-- with a random id. A change names the round that its client has just read, and does nothing to any other; a count-down
-- leaves a mark. So running it twice, or late, is harmless.
--
-- KEYS  the latch
-- ARGV  MaxLease, clock seen, channel, message, round ('' for the present one), operation, and for
--       set    the round that it replaces, count, retention in ms; the round is the new one
--       down   mark, the time until which it is kept, or 0 for the whole round
--       delete how long the rounds' fates are kept, in ms
-- Reply the round's state (live, deleted, lost, absent, or late for a count-down past its time), its count, its id, the
--       time, the clock, 1 if INFO is denied
--#include observe.lua
--#include epoch.lua
local key = KEYS[1]
local maxLease, seen, channel, message, asked, operation = ARGV[1] + 0, ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6]
local PAST_LENGTH = 32 * 18  -- an entry is a space, an id and the first letter of a fate
local FATES = {o = 'live', d = 'deleted', l = 'lost'}

local stored = redis.pcall('HMGET', key, 'epoch', 'latch', 'past')
if stored and stored.err and not find(stored.err, '^WRONGTYPE') then return stored end
if not stored or stored.err then return redis.error_reply('FOREIGN latch') end
local header, past = stored[1], stored[3] or ''
local round, state, count, retention = match(stored[2] or '', '^(%w+) (%l+) (%d+) (%d+)$')
count = tonumber(count)

local epoch = (header or operation == 'set') and readEpoch(key, header, seen, maxLease)
if (header or stored[2]) and not (epoch and round) then return redis.error_reply('FOREIGN latch') end

local function save(...)
  -- A full server refuses a script's first write, unless that only deletes. It should refuse only new latches.
  if header then call('HDEL', key, '') end
  epoch.clock, epoch.opens = math.max(epoch.clock + 1, now), 0
  call('HSET', key, 'epoch', epochHeader(epoch), 'latch', format('%s %s %d %s', round, state, count, retention), ...)
  if epoch.history then call('HSET', key, 'epoch:history', epoch.history) end
end

local function wake()
  if allowed('PUBLISH', channel, '') then redis.pcall('PUBLISH', channel, message) end
end

local function answer(itsState, itsCount)
  local clock = round and epoch.clock or 0
  return {itsState, format('%d', itsCount), round or '', format('%d', now), format('%d', clock), replid and '0' or '1'}
end

local function isCurrent(mark)
  local itsRound, keptUntil = match(mark or '', '^(%w+) (%d+)$')
  return itsRound == round and (keptUntil == '0' or keptUntil + 0 >= now)
end

-- sweep removes a few marks that no longer count. Deleting the whole hash for a new round would fail while its slot migrates.
local function sweep()
  local sample = call('HRANDFIELD', key, 8, 'WITHVALUES')
  for i = 1, #sample, 2 do
    if find(sample[i], '^[CP]') and not isCurrent(sample[i + 1]) then call('HDEL', key, sample[i]) end
  end
end

-- What is stored may lack count-downs, or be an earlier round, so even a count of zero proves nothing.
if round and epoch.forgot and state == 'live' then
  state = 'lost'
  save()
  wake()
elseif round and (epoch.history or now - epoch.clock > maxLease / 3) then
  save()  -- a recent clock tells a slot that has moved from a snapshot
end

if operation == 'set' and (not round or round == ARGV[7]) then
  if round then past = sub(' ' .. round .. (count == 0 and 'o' or sub(state, 1, 1)) .. past, 1, PAST_LENGTH) end
  round, state, count, retention = asked, 'live', ARGV[8] + 0, ARGV[9]
  save('past', past)
  call('PEXPIRE', key, retention)
elseif operation == 'down' and round == asked and state == 'live' and count > 0 then
  local mark, keptUntil = ARGV[7], ARGV[8]
  if not isCurrent(round .. ' ' .. keptUntil) then return answer('late', count) end
  if not isCurrent(call('HGET', key, mark)) then
    count = count - 1
    save(mark, round .. ' ' .. keptUntil)
    call('PEXPIRE', key, retention)
    if count == 0 then wake() end
    sweep()
  end
elseif operation == 'delete' and round == asked and state ~= 'deleted' then
  state = 'deleted'
  save()
  call('PEXPIRE', key, ARGV[7], 'LT')
  wake()
end

if not round then return answer('absent', 0) end
if asked == '' then return answer(state, count) end
-- A round that has opened stays open for those who knew it, whatever came after.
if asked == round then return answer(count == 0 and 'live' or state, count) end
return answer(FATES[match(past, ' ' .. asked .. '(%l)') or ''] or 'absent', 0)
