-- The operations of batch.lua in full. Each takes a lock and a ticket, and returns a verdict with up to two numbers, or
-- nothing if all went as asked. Callers save the lock.
--#include queue.lua
local GRANTED, BUSY, AGAIN, GONE, FORCED, FULL = 1, 2, 3, 4, 5, 6
local late = args[3] + 0 < now

-- During a pause nobody learns of a grant: it may have lapsed on another server, whose later grants are lost.
local function isLive(holder)
  return holder and not paused and holder.state == HELD and holder.stamp + holder.lease > now
end

local function confirm(lock, holder)
  if not find(holder.marks, ',e', 1, true) then holder.stamp = now end
  saveHolder(lock, holder)
  return GRANTED, holder.token, holder.count
end

-- busy says how long it may be until something lapses; and 1 if others are in line, or 2 if it is kept for longer than any lease.
local function busy(lock)
  local holder, sharers = lock.holder, lock.sharers
  if paused then return BUSY, epoch.opens - now end
  if not holder and not sharers then return AGAIN end  -- dead waiters are left to remove
  local soonest = math.min(holder and ends(holder) or sharers.due, sharers and sharers.due or ends(holder))
  if soonest - now > maxLease and holder and holder.kept then return BUSY, soonest - now, 2 end
  return BUSY, soonest - now, (lock.first ~= NOBODY or holder and find(holder.marks, ',q', 1, true)) and 1 or 0
end

-- adopt puts me in the place of a holder that has exported its hold.
local function adopt(lock, me, id)
  local old = findHolder(lock, id)
  if not isLive(old) or old.permits ~= me.permits or old.weight ~= me.weight then return GONE end
  vacate(lock, old)
  me.kept = old.kept
  grant(lock, me)
  return confirm(lock, me)
end

-- A resent acquire finds its own grant or place in line. One that comes after its own release finds the mark that the
-- release left, or is past its deadline, and takes nothing.
local function acquire(lock, ticket, mayWait)
  local me = newEntry(ticket, WAITING, now, 0, now)  -- a waiter's token is when it came
  local mine = findHolder(lock, me.id)
  if isLive(mine) then return confirm(lock, mine) end
  local place = (lock.first ~= NOBODY or lock.wary > now) and readNode(lock, me.id)
  if late or place and place.state == CANCELLED then return AGAIN end
  if mine and (paused or ends(mine) > now) then return busy(lock) end

  local exporter = me.marks ~= '' and match(me.marks, ',a(%x+)')
  -- A place may have been cut off by damage.
  if place and (place.state ~= WAITING or place.previous == NOBODY and lock.first ~= me.id) then place = nil end
  if full and not place and not exporter then return FULL end
  if mine then vacate(lock, mine) end
  if exporter then return adopt(lock, me, exporter) end
  if place then
    place.ticket, place.stamp = ticket, now
    saveNode(lock, place)
  elseif me.marks ~= '' and find(me.marks, ',t', 1, true) then
    place = me
    prepend(lock, me)
    oust(lock, math.max(epoch.clock, now))
  end

  local settled = advance(lock, me.id)
  if place and place.state == HELD then return confirm(lock, place) end
  if lock.first == NOBODY and not paused and fits(lock, me) then
    grant(lock, me)
    return GRANTED, me.token, me.count
  end
  if mayWait and not place then append(lock, lock, me) end
  if not settled then return AGAIN end
  return busy(lock)
end

-- A hold that has lapsed may be renewed too: as long as its record stands, nobody else was granted. The ticket's marks may
-- make it a reader, have it kept, limit it, or give a floor for later tokens.
local function renew(lock, ticket)
  local me = newEntry(ticket)
  local holder = findHolder(lock, me.id)
  if not holder or holder.state == KEPT then return GONE end
  if holder.state == REVOKED then return FORCED end
  if holder.permits and not me.permits then return end  -- the renewal that downgraded it has overtaken this one

  local downgraded = me.permits and not holder.permits
  holder.ticket, holder.marks, holder.lease, holder.stamp = ticket, me.marks, me.lease, now
  holder.weight, holder.permits = me.weight, me.permits
  if me.marks ~= '' then
    local keep, floor, limit = match(me.marks, ',k(%d+)'), match(me.marks, ',f(%d+)'), match(me.marks, ',e(%d+)')
    if limit then holder.stamp = math.min(now, limit - me.lease) end
    holder.kept, epoch.clock = holder.kept or keep and now + keep, math.max(epoch.clock, tonumber(floor) or 0)
  end
  saveHolder(lock, holder)
  if downgraded then advance(lock) end
end

-- The ticket is an id. After it may follow the deadline of an acquire with that id which could still arrive.
local function release(lock, ticket, keep)
  local id, deadline = sub(ticket, 1, ID_LENGTH), tonumber(sub(ticket, ID_LENGTH + 1)) or 0
  local holder = findHolder(lock, id)
  if holder and keep and holder.kept and holder.kept > now then
    holder.state, holder.stamp = KEPT, 0
    saveHolder(lock, holder)
    local first = readNode(lock, lock.first)
    if first then tell(lock, first, 0, 0, 1) end  -- it may be asleep until the lease would have ended
  elseif holder then
    vacate(lock, holder)
  end
  local place = not holder and lock.first ~= NOBODY and readNode(lock, id)
  if place and place.state == WAITING then unlink(lock, lock, place) end
  if deadline > now and not findSharer(lock, id) then
    local mark = newEntry(id .. ' 0 ', CANCELLED, 0, 0, deadline)
    mark.previous, mark.next = NOBODY, NOBODY
    saveNode(lock, mark)
    lock.wary = math.max(lock.wary, deadline)
  end
  advance(lock)
  if not holder and not paused then return GONE end
end
