-- Counts jobs. It only reads.
--
-- Reply how many are waiting, running, delayed and dead, and how long the oldest has waited
--#include queue.lua
local total, running, dead, delayed, unread = call('XLEN', jobs), 0, 0, 0, '-'
local since = now

if total > 0 and hasGroup() then
  for _, listed in ipairs(call('XPENDING', jobs, GROUP)[4] or {}) do
    local consumer, count = listed[1], tonumber(listed[2])
    if consumer == DEAD then
      dead = count
    elseif consumer == SUSPECT then
      since = now - pending(SUSPECT, '-', '1')[1][3] * 1000
    elseif consumer ~= PARKED then
      running = running + count
    end
  end
  delayed = call('ZCOUNT', due, '(' .. int(now), '(' .. int(2 ^ 53))
  local ripe = call('ZRANGEBYSCORE', due, '-inf', int(now), 'WITHSCORES', 'LIMIT', '0', '1')
  since = math.min(since, tonumber(ripe[2] or now))
  for _, group in ipairs(call('XINFO', 'GROUPS', jobs)) do
    if group[2] == GROUP and group[8] ~= '0' then unread = after(group[8]) end
  end
end

local waiting = math.max(total - running - dead - delayed, 0)
if waiting > 0 then
  -- Behind a long row of delayed jobs, the last that was looked at stands in for the first that waits.
  for i, job in ipairs(call('XRANGE', jobs, unread, '+', 'COUNT', int(readable()))) do
    if dueAt(job[2]) == 0 or i == readable() then
      since = math.min(since, addedAt(job[1]))
      break
    end
  end
end
return {int(waiting), int(running), int(delayed), int(dead), int(now - since)}
