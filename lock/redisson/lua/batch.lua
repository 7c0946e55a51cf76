-- Runs operations on Redisson's locks. operations.lua says why running one twice is harmless.
--
-- KEYS   for each operation the lock, and then its counter if it needs that
-- ARGV   the time after which an acquire is too late; 1 if tokens come from the counters, else 0; and for each operation:
--          'a' <field> <lease in ms> <tokens> <owner>   acquire; needs the counter
--          'n' <field> <lease in ms>                    renew
--          'f' <field> <lease in ms> <floor>            renew, and keep later tokens above floor; needs the counter
--          'r' <field> <channel>                        release
-- Reply  {now, and for each operation a verdict and a number}
local deadline, fenced = tonumber(ARGV[1]), ARGV[2] == '1'
local time = call('TIME')
now = time[1] * 1000000 + time[2]

--#include operations.lua

local reply, k, a = {now}, 1, 3
while ARGV[a] do
  local action, key, field, counter = ARGV[a], KEYS[k], ARGV[a + 1], nil
  if fenced and (action == 'a' or action == 'f') then
    k = k + 1
    counter = KEYS[k]
  end
  local verdict, number
  if action == 'a' then
    verdict, number = acquire(key, counter, field, ARGV[a + 2], tonumber(ARGV[a + 3]), ARGV[a + 4])
    a = a + 5
  elseif action == 'f' then
    verdict = renew(key, counter, field, ARGV[a + 2], tonumber(ARGV[a + 3]))
    a = a + 4
  elseif action == 'n' then
    verdict = renew(key, nil, field, ARGV[a + 2], nil)
    a = a + 3
  else
    verdict, number = release(key, field, ARGV[a + 2])
    a = a + 3
  end
  reply[#reply + 1] = verdict
  reply[#reply + 1] = number or 0
  k = k + 1
end
return reply
