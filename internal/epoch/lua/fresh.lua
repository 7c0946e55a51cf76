-- Gives an absent hash a header with no pause. A hash that exists is left alone, so running this twice is harmless.
-- Reply {}
--#include observe.lua
--#include epoch.lua
local key, maxLease = KEYS[1], ARGV[1]

if call('EXISTS', key) == 0 then
  local run = replid and infoField(call('INFO', 'server'), 'run_id') or '0'
  local header = epochHeader({writer = replid or '0', clock = now, opens = 0})
  call('HSET', key, 'epoch', header, 'epoch:history', run .. ' ' .. maxLease .. ' 0 0')
end
return {}
