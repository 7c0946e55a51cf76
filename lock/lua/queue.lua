-- A lock's waiters are a doubly linked list, so no step costs more for a longer queue. Callers save the lock.
--#include record.lua

-- A turn's tokens come from a block, which shrinks rather than run more than TOKEN_LEAD ahead of the clock.
local TOKEN_BLOCK, TOKEN_LEAD = 64, 1000
local burialsLeft = 128  -- dead waiters that this script may still remove

local function enqueue(lock, waiter)
  local last = readWaiter(lock, lock.last)
  if last then
    last.next = waiter.id
    saveWaiter(lock, last)
  else
    lock.first = waiter.id
  end
  waiter.previous, waiter.next, lock.last = last and last.id or NOBODY, NOBODY, waiter.id
  saveWaiter(lock, waiter)
end

local function dequeue(lock, waiter)
  local before, after = readWaiter(lock, waiter.previous), readWaiter(lock, waiter.next)
  if before then
    before.next = waiter.next
    saveWaiter(lock, before)
  end
  if after then
    after.previous = waiter.previous
    saveWaiter(lock, after)
  end
  if lock.first == waiter.id then lock.first = waiter.next end
  if lock.last == waiter.id then lock.last = waiter.previous end
  changes[waiterField(lock, waiter.id)] = false
end

local function tell(id, message)
  notices = notices or {}
  notices[#notices + 1] = inbox .. sub(id, 1, CLIENT_ID_LENGTH)
  notices[#notices + 1] = message
end

local function grant(lock, entry)
  local highest = math.max(epoch.clock, now)
  entry.state, entry.token, entry.count = HELD, highest + 1, math.max(1, math.min(TOKEN_BLOCK, now + TOKEN_LEAD - highest))
  epoch.clock, lock.holder = highest + entry.count, entry
end

-- advance drops a lapsed holder and hands a free lock to the first live waiter, who is told unless it is the caller.
-- During a pause it does nothing: the stored lease may be older than one that was confirmed and lost.
local function advance(lock, caller)
  if paused or lock.holder and ends(lock.holder) > now then return end
  lock.holder = nil
  while lock.first ~= NOBODY do
    local waiter = readWaiter(lock, lock.first)
    if not waiter or waiter.state ~= WAITING then
      lock.first, lock.last = NOBODY, NOBODY
    elseif ends(waiter) > now then
      -- The waiter may be dead, so the grant ends when its place in line would have.
      local heard = waiter.stamp
      dequeue(lock, waiter)
      waiter.stamp = ends(waiter) - waiter.lease
      grant(lock, waiter)
      if waiter.id ~= caller then
        tell(waiter.id, format('%s %d %d %d %d ', waiter.id, waiter.lease, heard, waiter.token, waiter.count) .. sub(lock.field, 2))
      end
      return
    elseif burialsLeft > 0 then
      burialsLeft = burialsLeft - 1
      dequeue(lock, waiter)
    else
      return
    end
  end
end
