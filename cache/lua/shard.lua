-- What the scripts on a cache's entries share. They all take:
--
-- KEYS  for each shard its hash, and then a key for each operation
-- ARGV  MaxLease; the length of a lease; the cache's channel; an id for the leases of this call; a program; then for each
--       shard the clock that the client has seen there, and the arguments of its operations.
--       The program is bytes: for each shard the number of operations, and the kind of each.
-- Reply {now, '1' if INFO is denied}, then for each shard its generation, its clock and a verdict for each operation.
--
-- An entry counts only if it names the present generation of its shard, which changes when Redis may have lost an
-- invalidation. The lease on an entry is the field of that name: <end><id>[w if others wait[<when a load last failed>]].
-- Times have 16 digits, so that they compare as text.
--#include observe.lua
--#include epoch.lua
local keys, args, byte, unpack = KEYS, ARGV, string.byte, unpack
local channel, callID, program = args[3], args[4], args[5]
local nowText, leaseEnd = format('%016d', now), format('%016d', now + args[2])
local reply, replied, argument = {nowText, replid and '0' or '1'}, 2, 5
local shard, generation, clock, headerStart  -- of the shard at hand

local function nextArgument()
  argument = argument + 1
  return args[argument]
end

-- tick returns a clock above any that the shard has had. The caller stores it, after headerStart.
local function tick()
  return clock < nowText and nowText or format('%016d', clock + 1)
end

-- startGeneration voids every entry and lease. It deletes first, so a full server lets it write.
local function startGeneration(history)
  clock = tick()
  generation = clock
  call('UNLINK', shard)
  call('HSET', shard, 'epoch', headerStart .. clock, 'generation', generation, 'epoch:history', history)
end

-- openShard is the close look at a header that is not plainly calm. It returns true if it started a generation.
local function openShard(header, seen)
  local epoch = readEpoch(shard, header, seen, args[1] + 0)
  if not epoch then error({err = 'FORMAT ' .. shard .. ' was written by a newer release'}) end
  clock, headerStart = format('%016d', epoch.clock), '1 o ' .. epoch.writer .. ' '
  if epoch.forgot or not generation then
    startGeneration(epoch.history or '')
    return true
  elseif epoch.history then
    call('HDEL', shard, '')
    call('HSET', shard, 'epoch', headerStart .. clock, 'epoch:history', epoch.history)
  end
end

-- eachShard calls serve(first, count, leases): the operations are first + 1 to first + count in KEYS and in the program,
-- their leases are 3 to count + 2 in leases, and their verdicts go to replied + 1 and on.
local function eachShard(serve)
  local first = 1
  while first <= #keys do
    local count, seen = byte(program, first), nextArgument()
    shard = keys[first]
    local fields = call('HMGET', shard, 'epoch', 'generation', unpack(keys, first + 1, first + count))
    local header = fields[1]
    generation, headerStart = fields[2], calm
    clock = calm and generation and header and find(header, calm, 1, true) == 1 and sub(header, #calm + 1)
    if not (clock and seen <= clock) and openShard(header, seen) then fields = {} end

    local at = replied
    reply[at + 1], reply[at + 2], replied = '', '', at + 2
    serve(first, count, fields)
    reply[at + 1], reply[at + 2] = generation, clock
    first, replied = first + count + 1, replied + count
  end
  return reply
end

local function owns(id, lease) return lease and find(lease, id, 17, true) == 17 end

-- wake tells those who wait for a lease that it is over.
local function wake(key, lease)
  if #lease > 40 and allowed('PUBLISH', channel, '') then redis.pcall('PUBLISH', channel, 'w' .. key) end
end
