-- Opens a cache's roster: the processes that may serve it from memory. A member's field is <end of its lease><sequence>,
-- that of the last announcement which it has applied. A sequence is the hash's clock at an announcement.
--
-- KEYS  the roster
-- ARGV  the length of a member's lease; the clock that the client has seen; the lock table in the roster's slot; then the
--       script's own
--#include observe.lua
--#include epoch.lua
--#include declared.lua
local roster, lease, seen, lockTable = KEYS[1], ARGV[1] + 0, ARGV[2], ARGV[3]

call('HDEL', roster, '')  -- a full server lets a script write once it has deleted
local stored = call('HMGET', roster, 'epoch', 'sequence', 'born')
local epoch = readEpoch(roster, stored[1], seen, lease)
if not epoch then return redis.error_reply('FORMAT ' .. roster .. ' was written by a newer release') end
honourFresh(epoch, stored[1], lockTable)

-- Channels are the same in every database of a server, so messages name the roster by the time of its birth.
local sequence, born = stored[2], stored[3] or format('%016d', now)

-- advance takes a new sequence. Members that hear of it in no message find a gap, and drop all that they have.
local function advance()
  epoch.clock = math.max(epoch.clock + 1, now)
  sequence = format('%016d', epoch.clock)
end
if epoch.forgot or not sequence then advance() end

-- commit returns the start of the reply: {now, clock, when forgotten members can no longer serve, sequence, born}.
local function commit()
  epoch.clock = math.max(epoch.clock, now)
  call('HSET', roster, 'epoch', epochHeader(epoch), 'sequence', sequence, 'born', born)
  if epoch.history then call('HSET', roster, 'epoch:history', epoch.history) end
  return {format('%016d', now), format('%016d', epoch.clock), format('%016d', epoch.opens), sequence, born}
end
