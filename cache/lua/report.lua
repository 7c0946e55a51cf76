-- Replaces a process's reports on its caches. A field is <end><report>. Running it twice is harmless.
--
-- KEYS  the hash of reports
-- ARGV  how long a report lasts, in ms; then for each cache its id, and its report or '' to withdraw it
--#include observe.lua
--#include sweep.lua
local key, life = KEYS[1], ARGV[1]

for i = 2, #ARGV, 2 do
  if ARGV[i + 1] == '' then
    call('HDEL', key, '{r}' .. ARGV[i])
  else
    call('HSET', key, '{r}' .. ARGV[i], format('%016d', now + life * 1000) .. ARGV[i + 1])
  end
end
sweep(key, #ARGV)
call('PEXPIRE', key, life)
return {}
