-- Brings a table's epoch up to date, so that a pause starts now rather than at the table's next use, and removes what
-- has lapsed among a few random fields. It removes nothing live, so running it twice is harmless.
--
-- Reply the table's clock, and 1 if enough had lapsed to look again
--#include single.lua

local SAMPLE = 64

local function sweep(field)
  local lock = find(field, '^[LW]') and openLock(lockFieldOf(field))
  if not lock then return false end
  if field ~= lock.field then
    local id = sub(field, 2, ID_LENGTH + 1)
    local node = readNode(lock, id)
    if node and ends(node) > now then return false end
    if node and node.state == WAITING then unlink(lock, lock, node) end
    if findSharer(lock, id) then vacate(lock, node) end
    dropNode(lock, id, field)
  elseif lock.holder and ends(lock.holder) > now or lock.sharers and lock.sharers.due > now or lock.wary > now then
    return false
  end
  advance(lock)
  saveLock(lock)
  return true
end

local swept = 0
for _, field in ipairs(paused and {} or call('HRANDFIELD', key, SAMPLE)) do
  if sweep(field) then swept = swept + 1 end
end
commitEvenIfFull()
return {epoch.clock, swept > SAMPLE / 8 and 1 or 0}
