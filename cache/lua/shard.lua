-- What the scripts on a cache's entries share. They all take:
--
-- KEYS  for each shard its hash, and then a key for each operation
-- ARGV  MaxLease; the length of a lease; the cache's channel; an id for the leases of this call; a program; then for each
--       shard the clock that the client has seen there, and the arguments of its operations.
--       The program has a byte for each key: the number of a shard's operations, or an operation's kind.
-- Reply {now, '1' if INFO is denied}, then for each shard its generation, its clock and a verdict for each operation.
--
-- An entry counts only if it names the present generation of its shard, which changes when Redis may have lost an
-- invalidation. Times have 16 digits, so that they compare as text.
--#include observe.lua
local keys, args, byte, unpack = KEYS, ARGV, string.byte, unpack
local program, nowText = {byte(args[5], 1, -1)}, format('%016d', now)
local reply, replied, taken = {nowText, replid and '0' or '1', '', '', ''}, 2, 5  -- taken counts the arguments used
local shard, generation, clock, headerStart  -- of the shard at hand

-- eachShard calls serve(first, count, leases): the operations are first + 1 to first + count in KEYS and in the program,
-- their leases are 3 to count + 2 in leases, and their verdicts go to replied + 1 and on.
local function eachShard(serve)
  local first, lastHeader, calmClock = 1, nil, nil
  while first <= #keys do
    local count, seen, at = program[first], args[taken + 1], replied
    shard, taken, replied = keys[first], taken + 1, at + 2
    local fields = call('HMGET', shard, 'epoch', 'generation', unpack(keys, first + 1, first + count))
    local header = fields[1]
    if header ~= lastHeader then  -- shards that one call wrote last have the same
      lastHeader, calmClock = header, calm and header and find(header, calm, 1, true) == 1 and sub(header, #calm + 1)
    end
    generation, clock, headerStart = fields[2], calmClock, calm
    if not (generation and clock and seen <= clock) then
      --#include generation.lua
      if openShard(header, seen) then fields = {} end
    end

    reply[at + 1], reply[at + 2] = generation, clock
    if count > 0 then
      serve(first, count, fields)
      reply[at + 1], reply[at + 2] = generation, clock
    end
    first, replied = first + count + 1, replied + count
  end
  return reply
end
