-- Describes a shard. Running it twice is harmless, as it changes no answer.
--
-- Reply the result is '<true if a rebuild runs>', and if the shard has been built, ' <when> <its layout>', a newline and
--       its first few blocks, which are as good a sample as any.
--#include single.lua
local SAMPLE = 32

dropLapsed()
local result = shard.next and 'true' or 'false'
if shard.live then
  local fields, sample = {}, {}
  for i = 1, math.min(SAMPLE, shard.live.blocks) do fields[i] = format(shard.live.field, i - 1) end
  for i, block in ipairs(call('HMGET', key, unpack(fields))) do sample[i] = block or '' end
  result = result .. ' ' .. (call('HGET', key, 'built') or '0') .. ' ' .. shard.live.text .. '\n' .. table.concat(sample)
end
return report(shard, result)
