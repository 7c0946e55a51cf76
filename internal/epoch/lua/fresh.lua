-- Gives an absent hash a header with no pause. A hash that exists is left alone, so running this twice is harmless.
-- Reply: {}
local key, maxLease = KEYS[1], ARGV[1]

if call('EXISTS', key) == 0 then
  local run = replid and infoField(call('INFO', 'server'), 'run_id:')
  call('HSET', key, 'epoch', epochHeader(format('1 %s %s %s 0 0', replid or '0', run or '0', maxLease), now, 0))
end
return {}
