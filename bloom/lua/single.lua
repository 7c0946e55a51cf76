-- The start of a script on one shard.
--
-- KEYS  the shard
-- ARGV  MaxLease; the clock that the client has seen there; then the script's own
--#include shard.lua
local key = KEYS[1]
local shard = openShard(key, ARGV[2])
if not shard then return report(nil) end

-- dropLapsed ends a rebuild whose client has gone silent.
local function dropLapsed()
  if shard.next and (tonumber(call('HGET', key, 'lease') or 0) or 0) < now then dropNext(shard) end
end

-- sweep deletes some discarded blocks, and returns whether any are left.
local function sweep()
  local SWEEP = 500
  local side, count = match(call('HGET', key, 'trash') or '', '^([ab]) (%d+)$')
  if not side then return false end
  local left, fields = math.max(count - SWEEP, 0), {}
  for block = left, count - 1 do fields[#fields + 1] = format('%s%d', side, block) end
  if left == 0 then fields[#fields + 1] = 'trash' end
  call('HDEL', key, unpack(fields))
  if left > 0 then discard(shard, {side = side, blocks = left}) end
  return left > 0
end

-- clearUp sweeps, and removes a shard that has nothing left but its header. It returns the script's reply.
local function clearUp()
  if sweep() then return report(shard, 'more') end
  if shard.stored and not shard.live and not shard.next then call('HDEL', key, 'epoch', 'epoch:history') end
  return report(shard, 'done')
end
