-- Who has a lock. One holder stands in the lock's own record. Any others are its sharers, in the order of their tokens, with
-- their total weight, and a time, due, before which none of them lapses. Callers save the lock.
--#include list.lua

-- A turn's tokens come from a block, which shrinks rather than run more than TOKEN_LEAD ahead of the clock.
local TOKEN_BLOCK, TOKEN_LEAD = 64, 1000
local UNKNOWN = '000000000000000000000000'
local stepsLeft = 128  -- nodes that this script may still visit beyond those that its operations name

local function tell(lock, entry, stamp, token, count)
  notices = notices or {}
  notices[#notices + 1] = inbox .. sub(entry.id, 1, CLIENT_ID_LENGTH)
  notices[#notices + 1] = format('%s %d %d %d %d ', entry.id, entry.lease, stamp, token, count) .. lock.name
end

-- A node from before the present list was begun belongs to a record that has been removed.
local function findSharer(lock, id)
  local node = lock.sharers and readNode(lock, id)
  return node and node.state ~= WAITING and node.token >= lock.sharers.since and node
end

local function findHolder(lock, id)
  if lock.holder and lock.holder.id == id then return lock.holder end
  return findSharer(lock, id)
end

local function saveHolder(lock, holder)
  if holder == lock.holder then return end
  lock.sharers.due = math.min(lock.sharers.due, ends(holder))
  saveNode(lock, holder)
end

local function fits(lock, entry)
  local holder, sharers = lock.holder, lock.sharers
  if not holder and not sharers then return true end
  if not entry.permits or (holder or sharers).permits ~= entry.permits then return false end
  return (holder and holder.weight or 0) + (sharers and sharers.weight or 0) + entry.weight <= entry.permits
end

local function grant(lock, entry)
  local highest = math.max(epoch.clock, now)
  entry.state, entry.token = HELD, highest + 1
  local passedOn = not entry.permits or entry.permits > 0 and entry.previous  -- permits are, once they have been waited for
  entry.count = not passedOn and 1 or math.max(1, math.min(TOKEN_BLOCK, now + TOKEN_LEAD - highest))
  epoch.clock = highest + entry.count
  if not lock.holder then
    lock.holder = entry
    return
  end
  local sharers = lock.sharers or {first = NOBODY, last = NOBODY, cursor = NOBODY, due = ends(entry), weight = 0,
    permits = entry.permits, since = entry.token, ousted = 0}
  lock.sharers, sharers.weight, sharers.due = sharers, sharers.weight + entry.weight, math.min(sharers.due, ends(entry))
  append(lock, sharers, entry)
end

local function vacate(lock, holder)
  if holder == lock.holder then
    lock.holder = nil
    return
  end
  lock.sharers.weight = lock.sharers.weight - holder.weight
  unlink(lock, lock.sharers, holder)
  if lock.sharers.first == NOBODY then lock.sharers = nil end
end

-- What cannot be read may have holders, so it gives way to one that is revoked, and has the longest lease.
local function holdForUnknown(lock)
  lock.holder, lock.sharers = newEntry(format('%s %d 0 0  0 ', UNKNOWN, maxLease), REVOKED, now, 0, now), nil
end

local function revoke(lock, holder)
  if holder.state == HELD then tell(lock, holder, 0, 0, 0) end
  holder.state, holder.kept = REVOKED, nil
end

-- oust refuses further renewals to the holders with tokens up to highest. reap gets round to the sharers among them.
local function oust(lock, highest)
  local holder, sharers = lock.holder, lock.sharers
  if holder and holder.token <= highest then revoke(lock, holder) end
  if sharers and sharers.ousted < highest then sharers.ousted, sharers.cursor, sharers.due = highest, NOBODY, 0 end
end

-- reap drops the holders that have lapsed. A pass over the sharers may take several scripts; it returns false until then.
local function reap(lock)
  local sharers = lock.sharers
  if lock.holder and ends(lock.holder) <= now then lock.holder = nil end
  if sharers and sharers.cursor == NOBODY and sharers.due <= now then sharers.cursor, sharers.due = sharers.first, now + maxLease end
  while lock.sharers and sharers.cursor ~= NOBODY do
    if stepsLeft == 0 then return false end
    stepsLeft = stepsLeft - 1
    local node = findSharer(lock, sharers.cursor)
    if not node then
      holdForUnknown(lock)
      break
    end
    if node.token <= sharers.ousted and node.state ~= REVOKED then
      revoke(lock, node)
      saveNode(lock, node)
    end
    if ends(node) > now then
      sharers.cursor, sharers.due = node.next, math.min(sharers.due, ends(node))
    else
      vacate(lock, node)
    end
  end
  return true
end
