-- The operations of batch.lua in full. Each takes a parsed lock and a ticket, and returns an answer with two numbers, or
-- nothing if all went as asked.
--#include queue.lua

-- A resent acquire finds its own grant or place in line. One that comes after its own release finds the mark that the
-- release left, or is past its deadline, and takes nothing.
local function acquire(lock, ticket, mayWait)
  local me = newEntry(ticket, WAITING, now, 0, now)  -- a waiter's token is when it came
  local function holdsIt()
    local holder = lock.holder
    return holder and holder.id == me.id and holder.state == HELD and ends(holder) > now
  end

  if not holdsIt() then
    local place = (lock.first ~= NOBODY or lock.wary > now) and readWaiter(lock, me.id)
    if late or place and place.state == CANCELLED then return AGAIN end
    if full and not place then return FULL end
    if place and place.previous == NOBODY and lock.first ~= me.id then place = nil end  -- cut off by damage
    if place then
      place.ticket, place.stamp = ticket, now
      saveWaiter(lock, place)
    end
    advance(lock, me.id)
    if not lock.holder and lock.first == NOBODY and opens <= now then
      grant(lock, me)
    elseif mayWait and not place then
      enqueue(lock, me)
    end
  end

  if holdsIt() then
    lock.holder.stamp = now
    saveLock(lock)
    return GRANTED, lock.holder.token, lock.holder.count
  end
  saveLock(lock)
  if opens > now then return PAUSED, opens - now, cause end
  if lock.holder then return BUSY, ends(lock.holder) - now end
  return AGAIN  -- dead waiters are left to remove
end

-- A hold that has lapsed may be renewed too: as long as its record stands, nobody else was granted.
local function renew(lock, ticket)
  local holder = lock.holder
  if not holder or holder.id ~= sub(ticket, 1, ID_LENGTH) then return GONE end
  if holder.state == REVOKED then return FORCED end
  holder.ticket, holder.stamp = ticket, now
  saveLock(lock)
end

-- The ticket is an id. After it may follow the deadline of an acquire with that id which could still arrive.
local function release(lock, ticket)
  local id, deadline = sub(ticket, 1, ID_LENGTH), tonumber(sub(ticket, ID_LENGTH + 1)) or 0
  local held = lock.holder and lock.holder.id == id
  if held then lock.holder = nil end
  local place = lock.first ~= NOBODY and readWaiter(lock, id)
  if place and place.state == WAITING then dequeue(lock, place) end
  if deadline > now then
    local mark = newEntry(id .. ' 0 ', CANCELLED, 0, 0, deadline)
    mark.previous, mark.next = NOBODY, NOBODY
    saveWaiter(lock, mark)
    lock.wary = math.max(lock.wary, deadline)
  end
  advance(lock)
  saveLock(lock)
  if not held and opens <= now then return GONE end
end

local function operate(kind, field, record, ticket)
  local readable, lock = pcall(parseLock, field, record)
  if not readable then return DAMAGED end
  if kind == RENEW then return renew(lock, ticket) end
  if kind == RELEASE or kind == CANCEL then return release(lock, ticket) end
  return acquire(lock, ticket, kind ~= TRY)
end
