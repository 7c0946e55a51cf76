-- Hands a lock on to its waiters. Callers save the lock.
--#include holders.lua

local function handOver(lock, waiter, caller)
  -- The waiter may be dead, so the grant ends when its place in line would have.
  local heard = waiter.stamp
  unlink(lock, lock, waiter)
  waiter.stamp = ends(waiter) - waiter.lease
  grant(lock, waiter)
  if waiter.id ~= caller then tell(lock, waiter, heard, waiter.token, waiter.count) end
end

-- advance drops lapsed holders and admits live waiters, in order, for as long as they fit. Each is told, unless it is the
-- caller. It returns false if it has left some of that to the next script.
-- During a pause it does nothing: the stored lease may be older than one that was confirmed and lost.
local function advance(lock, caller)
  if paused then return true end
  local reaped, admitted = reap(lock), false
  while lock.first ~= NOBODY and not (lock.holder and not lock.holder.permits) do
    local waiter = readNode(lock, lock.first)
    if not waiter or waiter.state ~= WAITING then
      lock.first, lock.last = NOBODY, NOBODY
      break
    end
    local live = ends(waiter) > now
    if live and not fits(lock, waiter) then break end
    if admitted or not live then
      if stepsLeft == 0 then
        if live then tell(lock, waiter, 0, 0, 1) end
        return false
      end
      stepsLeft = stepsLeft - 1
    end
    if live then handOver(lock, waiter, caller) else unlink(lock, lock, waiter) end
    admitted = admitted or live
  end
  return reaped
end
