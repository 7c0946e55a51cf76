-- Looks up and adds any number of keys. Running it twice is harmless, as a bit is only ever set.
--
-- KEYS  shards, of any filters
-- ARGV  MaxLease; then for each shard: the clock that the client has seen there, 'test' or 'add', and the keys' probes.
--       A probe is 4 bytes that choose a block, and 16 bits in it, each as the place of its byte and its mask. A layout
--       uses as many of those as it has hashes, so a client need not know the layout.
-- Reply the result of a test has, for each key, 1 for maybe or 0 for absent. It is empty if the shard cannot tell.
--#include shard.lua
local PROBE_BYTES = 36

-- fetch returns the field and the block of each probe.
local function fetch(shard, layout, probes)
  local fields, pattern, blocks = {}, layout.field, layout.blocks
  for i = 1, #probes / PROBE_BYTES do
    local at = (i - 1) * PROBE_BYTES
    local a, b, c, d = byte(probes, at + 1, at + 4)
    fields[i] = format(pattern, (((a * 256 + b) * 256 + c) * 256 + d) % blocks)
  end
  return fields, call('HMGET', shard.key, unpack(fields))
end

local function test(shard, probes)
  local answers, blocks = fetch(shard, shard.live, probes)
  local span = 2 * shard.live.hashes - 1
  for i = 1, #answers do
    local block, first, answer = blocks[i], (i - 1) * PROBE_BYTES + 5, '1'
    if block and #block == BLOCK_BYTES then
      for at = first, first + span, 2 do
        local place, mask = byte(probes, at, at + 1)
        if byte(block, place) % (mask + mask) < mask then
          answer = '0'
          break
        end
      end
    end
    answers[i] = answer
  end
  return table.concat(answers)
end

-- add sets the probes' bits. blank stands in for a block that is not there; without it, such a block stays away, and
-- goes on answering "maybe".
local function add(shard, layout, probes, blank)
  local fields, blocks = fetch(shard, layout, probes)
  local changed, span = {}, 2 * layout.hashes - 1
  for i, field in ipairs(fields) do
    local block, first = changed[field] or blocks[i] or blank, (i - 1) * PROBE_BYTES + 5
    if block and #block == BLOCK_BYTES then
      for at = first, first + span, 2 do
        local place, mask = byte(probes, at, at + 1)
        local value = byte(block, place)
        if value % (mask + mask) < mask then
          block = sub(block, 1, place - 1) .. char(value + mask) .. sub(block, place + 1)
          changed[field] = block
        end
      end
    end
  end

  local set = {}
  for field, block in pairs(changed) do
    set[#set + 1] = field
    set[#set + 1] = block
  end
  if #set > 0 then
    insist(shard)  -- a refused add would be a false "absent", and it takes no memory beyond the filter's size
    save(shard, unpack(set))
  end
end

for i, key in ipairs(KEYS) do
  local seen, operation, probes = ARGV[3 * i - 1], ARGV[3 * i], ARGV[3 * i + 1]
  local shard, result = openShard(key, seen), ''
  local ready = shard and shard.live and not shard.doubt
  if operation == 'test' then
    if ready then result = test(shard, probes) end
  elseif shard then
    if ready then add(shard, shard.live, probes) end
    if shard.next then add(shard, shard.next, probes, string.rep('\0', BLOCK_BYTES)) end
  end
  report(shard, result)
end
return reply
