-- Brings a table's epoch up to date, so that a pause starts now rather than at the table's next use, and removes what
-- has lapsed among a few random fields. It removes nothing live, so running it twice is harmless.
--
-- Reply the table's clock, and 1 if enough had lapsed to look again
--#include single.lua

local SAMPLE = 64

local function sweep(field)
  if not find(field, '^[LW]') then return false end
  local lock = parseLock(lockFieldOf(field), read(lockFieldOf(field)))
  if field ~= lock.field then
    local waiter = readWaiter(lock, sub(field, 2, ID_LENGTH + 1))
    if waiter and ends(waiter) > now then return false end
    if waiter and waiter.state == WAITING then dequeue(lock, waiter) end
    changes[field] = false
  elseif lock.holder and ends(lock.holder) > now or lock.wary > now then
    return false
  end
  advance(lock)
  saveLock(lock)
  return true
end

local swept = 0
for _, field in ipairs(paused and {} or call('HRANDFIELD', key, SAMPLE)) do
  local readable, lapsed = pcall(sweep, field)
  if readable and lapsed then swept = swept + 1 end
end
commitEvenIfFull()
return {epoch.clock, swept > SAMPLE / 8 and 1 or 0}
