-- Reads and writes the records of a lock table. docs/formats.md describes them. A record is parsed once in a script, and
-- rendered once, by commit.
--
--   L<name>      [q <first waiter> <last waiter> <wary until> newline] [s <the sharers> newline] [entry]
--   W<id><name>  entry newline <previous> <next>
--   entry        <id> <lease><marks> <text that only clients read> tab <state> <token> <token count> <stamp> [<kept until>]
--#include table.lua
local HELD, REVOKED, KEPT, WAITING, CANCELLED = 'h', 'r', 'k', 'w', 'c'
local NOBODY = '-'
local ID_LENGTH, CLIENT_ID_LENGTH, WAITER_TIMEOUT = 24, 16, 3000000

local function read(field)
  local value = changes[field]
  if value == nil then return call('HGET', key, field) end
  return value
end

-- An exclusive entry has no permits. A reader weighs 0 of 0, so that any number of them fit.
local lastTerms, lease, marks, weight, permits  -- most entries of a script have the same
local function newEntry(ticket, state, token, count, stamp)
  local id, terms = match(ticket, '^(%x+) (%S+) ')
  if terms ~= lastTerms or not id then
    local digits, rest = match(terms, '^(%d+)(.*)')
    local share, of = match(rest, '^,s(%d+)/(%d+)')
    lastTerms, lease, marks, weight, permits = terms, digits + 0, rest, share and share + 0, of and of + 0
  end
  return {ticket = ticket, id = id, lease = lease, marks = marks, weight = weight, permits = permits,
    state = state, token = token, count = count, stamp = stamp, kept = false, previous = false, next = false, field = false}
end

-- parseEntry returns the entry that text is, with any links. It raises an error if text is damaged.
local function parseEntry(text)
  local tab = find(text, '\t', 1, true)
  local state, token, count, stamp, kept, newline, previous, following =
    match(text, '^([hrkwc]) (%d+) (%d+) (%d+) ?(%d*)(\n?)(%S*) ?(%S*)$', tab + 1)
  local entry = newEntry(sub(text, 1, tab - 1), state, token + 0, count + 0, stamp + 0)
  if kept ~= '' then entry.kept = kept + 0 end
  if newline ~= '' and previous ~= '' and following ~= '' then entry.previous, entry.next = previous, following end
  return entry
end

local function entryText(entry, previous, following)
  local text = format('\t%s %d %d %d', entry.state, entry.token, entry.count, entry.stamp)
  if entry.kept then text = text .. format(' %d', entry.kept) end
  if previous then return entry.ticket .. text .. '\n' .. previous .. ' ' .. following end
  return entry.ticket .. text
end

-- ends is when an entry lapses, unless its client is heard from again.
local function ends(entry)
  if entry.state == WAITING then return entry.stamp + math.min(entry.lease, WAITER_TIMEOUT) end
  if entry.kept then return math.max(entry.stamp + entry.lease, entry.kept) end
  return entry.stamp + entry.lease
end

local function parseLock(field, text)
  local lock = {field = field, name = sub(field, 2), nodes = {}, first = NOBODY, last = NOBODY, wary = 0}
  if not text then return lock end
  local first, last, wary, rest = match(text, '^q (%S+) (%S+) (%d+)\n(.*)')
  if first then lock.first, lock.last, lock.wary, text = first, last, wary + 0, rest end
  if sub(text, 1, 1) == 's' then
    local head, tail, cursor, due, weight, permits, since, ousted, entry =
      match(text, '^s (%S+) (%S+) (%S+) (%d+) (%d+) (%d+) (%d+) (%d+)\n(.*)')
    text, lock.sharers = entry, {first = head, last = tail, cursor = cursor, due = due + 0, weight = weight + 0,
      permits = permits + 0, since = since + 0, ousted = ousted + 0}
  end
  if text ~= '' then lock.holder = parseEntry(text) end
  return lock
end

-- openLock returns the lock in a field, whose text the caller may have at hand, or nil if it is damaged.
local function openLock(field, text)
  if not locks[field] then
    if text == nil or changes[field] ~= nil then text = read(field) end
    local readable, lock = pcall(parseLock, field, text)
    locks[field] = readable and lock or nil
  end
  return locks[field]
end

local function saveLock(lock)
  changes[lock.field] = lock
end

local function lockFieldOf(field)
  if sub(field, 1, 1) == 'W' then return 'L' .. sub(field, ID_LENGTH + 2) end
  return field
end

-- A node is an entry with a field of its own: a waiter, a sharer or a mark. parseNode returns false for a damaged one.
local function parseNode(text)
  local readable, node = pcall(parseEntry, text)
  return readable and node.next and node
end

-- readNode treats a damaged node as absent.
local function readNode(lock, id)
  local node = id ~= NOBODY and lock.nodes[id]
  if node == nil then
    local field = 'W' .. id .. lock.name
    local text = call('HGET', key, field)
    node = text and parseNode(text)
    if node then node.field = field end
    lock.nodes[id] = node
  end
  return node
end

local function saveNode(lock, node)
  local field = node.field or 'W' .. node.id .. lock.name
  lock.nodes[node.id], changes[field], node.field = node, node, field
end

local function dropNode(lock, id, field)
  lock.nodes[id], changes[field] = false, false
end

function render(record)
  if record.ticket then return entryText(record, record.previous, record.next) end
  local text, s = record.holder and entryText(record.holder) or '', record.sharers
  if s then
    text = format('s %s %s %s %d %d %d %d %d\n', s.first, s.last, s.cursor, s.due, s.weight, s.permits, s.since, s.ousted) .. text
  end
  if record.first ~= NOBODY or record.wary > now then
    text = format('q %s %s %d\n', record.first, record.last, record.wary) .. text
  end
  return text ~= '' and text
end
