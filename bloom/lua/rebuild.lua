-- One step of a rebuild. A shard has two sides: look-ups read the live one, the next filter grows on the other, and adds
-- go to both. Running a step twice is harmless, as it finds its own work by the rebuild's id. The exception is begin,
-- which after a loss would revive a rebuild that lacks bits, so the client never sends it again without an answer.
--
-- ARGV  after those of single.lua: the step; the rebuild's id; the step's own
-- Reply the result is 'done'; 'more', to be called again; 'taken' by another rebuild; 'gone', if this rebuild has been
--       dropped; or, from upload, how many blocks were stored.
--#include single.lua
local step, id = ARGV[3], ARGV[4]
local mine = shard.next and shard.next.id == id
local steps = {}

-- union returns the bits of both blocks. The embedded server has no bit library.
local function union(block, added)
  local bytes = {byte(block, 1, -1)}
  for place, rest in ipairs({byte(added, 1, #block)}) do
    local mask = 128
    while rest > 0 do
      if rest >= mask then
        rest = rest - mask
        if bytes[place] % (mask + mask) < mask then bytes[place] = bytes[place] + mask end
      end
      mask = mask / 2
    end
  end
  return char(unpack(bytes))
end

function steps.begin()
  local lease, layout = ARGV[5], ARGV[6]
  dropLapsed()
  if shard.next then return 'taken' end
  if sweep() then return 'more' end
  layout = (shard.live and shard.live.side == 'a' and 'b ' or 'a ') .. layout
  save(shard, 'next', layout, 'lease', format('%d', now + lease))
  shard.next = parseLayout(layout)
  return 'done'
end

function steps.renew()
  local lease = ARGV[5]
  insist(shard)
  save(shard, 'lease', format('%d', now + lease))
  return 'done'
end

-- upload keeps the bits that adds have set since begin. Those blocks cost more, so it may stop early.
function steps.upload()
  local MERGES, BLOCKS_AT = 16, 5
  local first, fields, set, merges = ARGV[5] + 0, {}, {}, 0
  for i = 1, #ARGV - BLOCKS_AT do fields[i] = format(shard.next.field, first + i - 1) end
  for i, added in ipairs(call('HMGET', key, unpack(fields))) do
    local block = ARGV[BLOCKS_AT + i]
    if added then
      if merges == MERGES then break end
      block, merges = union(block, added), merges + 1
    end
    set[2 * i - 1], set[2 * i] = fields[i], block
  end
  save(shard, unpack(set))
  return format('%d', #set / 2)
end

function steps.publish()
  insist(shard)
  save(shard, 'live', shard.next.text, 'built', format('%d', now))
  call('HDEL', key, 'next', 'lease', 'doubt')
  if shard.live then discard(shard, shard.live) end
  shard.live, shard.next, shard.doubt = shard.next, false, false
  return 'done'
end

-- finish ends a rebuild, published or not, and frees the side that is not live.
if step == 'finish' then
  if mine then dropNext(shard) end
  return clearUp()
end
if mine or step == 'begin' then return report(shard, steps[step]()) end
return report(shard, shard.live and shard.live.id == id and not shard.doubt and 'done' or 'gone')
