-- Brings a table's epoch up to date, so that a pause starts now rather than at the table's next use, and removes what
-- has lapsed among a few random fields. It removes nothing live, so running it twice is harmless.
--
-- Reply the table's sequence, and 1 if enough had lapsed to look again
--#include single.lua

local SAMPLE = 64

local function sweep(field)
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

return evenIfFull(function()
  open()
  local swept = 0
  for _, field in ipairs(opens <= now and call('HRANDFIELD', key, SAMPLE) or {}) do
    local readable, lapsed = pcall(sweep, field)
    if field ~= 'epoch' and readable and lapsed then swept = swept + 1 end
  end
  commit()
  return {sequence, swept > SAMPLE / 8 and 1 or 0}
end)
