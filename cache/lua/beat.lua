-- Renews a member's lease, or ends it, and records what it has applied. Running it twice is harmless.
--
-- ARGV  after those of roster.lua: the member's id; the sequence that it has applied; 'renew', 'leave', or 'look' for a
--       process that nobody waits for; for 'leave', the end of the lease to give up, or '' for any
--#include roster.lua
--#include sweep.lua
local id, applied, mode = ARGV[4], ARGV[5], ARGV[6]

if applied > sequence then  -- it has heard an announcement that Redis has lost, and would ignore those below it
  epoch.clock = math.max(epoch.clock, applied + 0)
  advance()
end
if mode == 'renew' then
  if call('HSET', roster, '{m}' .. id, format('%016d', now + lease) .. applied) == 1 then sweep(roster, 16) end
elseif mode == 'leave' and find(call('HGET', roster, '{m}' .. id) or '', ARGV[7], 1, true) == 1 then  -- it may come late
  call('HDEL', roster, '{m}' .. id)
end
return commit()
