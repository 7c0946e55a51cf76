-- The long way of batch.lua: its operations in full. Each takes a parsed lock and a ticket, and returns a verdict with up
-- to two numbers, or nothing if all went as asked.
--#include queue.lua
local RENEW, CANCEL = 4, 6  -- CANCEL is RELEASE with a deadline; 3 is LOCK with a block of tokens
local GRANTED, BUSY, AGAIN, GONE, FORCED, FULL, DAMAGED, FOREIGN = 1, 2, 3, 4, 5, 6, 7, 8
local late = args[3] + 0 < now

-- During a pause nobody learns of a grant: it may have lapsed on another server, whose later grants are lost.
local function holds(lock, id)
  local holder = lock.holder
  return not paused and holder and holder.id == id and holder.state == HELD and ends(holder) > now
end

-- A resent acquire finds its own grant or place in line. One that comes after its own release finds the mark that the
-- release left, or is past its deadline, and takes nothing.
local function acquire(lock, ticket, mayWait)
  local me = newEntry(ticket, WAITING, now, 0, now)  -- a waiter's token is when it came
  if not holds(lock, me.id) then
    local place = (lock.first ~= NOBODY or lock.wary > now) and readWaiter(lock, me.id)
    if late or place and place.state == CANCELLED then return AGAIN end
    if full and not place then return FULL end
    if place and place.previous == NOBODY and lock.first ~= me.id then place = nil end  -- cut off by damage
    if place then
      place.ticket, place.stamp = ticket, now
      saveWaiter(lock, place)
    end
    advance(lock, me.id)
    if not lock.holder and lock.first == NOBODY and not paused then
      grant(lock, me)
    elseif mayWait and not place then
      enqueue(lock, me)
    end
  end

  if holds(lock, me.id) then
    lock.holder.stamp = now
    saveLock(lock)
    return GRANTED, lock.holder.token, lock.holder.count
  end
  saveLock(lock)
  if paused then return BUSY, epoch.opens - now end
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
  if not held and not paused then return GONE end
end

-- serveTable runs the operations whose numbers are in rest, and writes them along with those that are done. stored is the
-- table's HMGET, and the last three are where the table starts in the program, in ARGV and in the reply's positions.
local function serveTable(tableKey, stored, done, rest, step, at, position)
  if stored.err and not find(stored.err, '^WRONGTYPE') then error(stored) end
  local usable, firstRow = not stored.err and openTable(tableKey, stored[1], args[at]), #reply
  changes = done

  for n, i in ipairs(rest) do
    local kind, ticket, field = program[step + 2 * i - 1], args[4 + program[step + 2 * i]], args[at + i]
    local record = done[field]
    if record == nil then record = stored[i + 1] end
    local readable, lock = pcall(parseLock, field, record)
    local verdict, a, b
    if not usable then verdict = FOREIGN
    elseif not readable then verdict = DAMAGED
    elseif kind == RENEW then verdict = renew(lock, ticket)
    elseif kind == RELEASE or kind == CANCEL then verdict = release(lock, ticket)
    else verdict, a, b = acquire(lock, ticket, kind ~= TRY) end
    local row = firstRow + 7 * (n - 1)
    reply[row + 1], reply[row + 2], reply[row + 3], reply[row + 4] = position + i - 1, verdict or 0, a or 0, b or 0
    reply[row + 5], reply[row + 6], reply[row + 7] = 0, 0, 0
  end

  if not usable then return end
  commit()
  for row = firstRow, #reply - 1, 7 do
    reply[row + 5], reply[row + 6], reply[row + 7] = epoch.clock, epoch.opens, epoch.cause
  end
end
