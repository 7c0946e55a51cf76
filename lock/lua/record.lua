-- Reads and writes the records of a lock table. docs/formats.md describes them.
--
--   L<name>      [q <first waiter> <last waiter> <wary until> newline] [entry]
--   W<id><name>  entry newline <previous waiter> <next waiter>
--   entry        <id> <lease> <text that only clients read> tab <state> <token> <token count> <stamp>
--#include table.lua
local HELD, REVOKED, WAITING, CANCELLED = 'h', 'r', 'w', 'c'
local NOBODY = '-'
local ID_LENGTH, CLIENT_ID_LENGTH, WAITER_TIMEOUT = 24, 16, 3000000

local function read(field)
  local value = changes[field]
  if value == nil then return call('HGET', key, field) end
  return value
end

local function newEntry(ticket, state, token, count, stamp)
  local id, lease = match(ticket, '^(%x+) (%d+) ')
  return {ticket = ticket, id = id, lease = lease + 0, state = state, token = token, count = count, stamp = stamp}
end

-- parseEntry returns the entry at the start of text, and what follows it. It raises an error if text is damaged.
local function parseEntry(text)
  local tab = find(text, '\t', 1, true)
  local state, token, count, stamp, rest = match(text, '^([hrwc]) (%d+) (%d+) (%d+)(.*)', tab + 1)
  return newEntry(sub(text, 1, tab - 1), state, token + 0, count + 0, stamp + 0), rest
end

local function entryText(entry)
  return entry.ticket .. format('\t%s %d %d %d', entry.state, entry.token, entry.count, entry.stamp)
end

-- ends is when an entry lapses, unless its client is heard from again.
local function ends(entry)
  if entry.state == WAITING then return entry.stamp + math.min(entry.lease, WAITER_TIMEOUT) end
  return entry.stamp + entry.lease
end

local function parseLock(field, text)
  local lock = {field = field, first = NOBODY, last = NOBODY, wary = 0}
  if not text then return lock end
  local first, last, wary, holderAt = match(text, '^q (%S+) (%S+) (%d+)\n()')
  if first then lock.first, lock.last, lock.wary, text = first, last, wary + 0, sub(text, holderAt) end
  if text ~= '' then lock.holder = parseEntry(text) end
  return lock
end

local function saveLock(lock)
  local text = lock.holder and entryText(lock.holder) or ''
  if lock.first ~= NOBODY or lock.wary > now then
    text = format('q %s %s %d\n', lock.first, lock.last, lock.wary) .. text
  end
  changes[lock.field] = text ~= '' and text
end

local function waiterField(lock, id)
  return 'W' .. id .. sub(lock.field, 2)
end

local function lockFieldOf(field)
  if sub(field, 1, 1) == 'W' then return 'L' .. sub(field, ID_LENGTH + 2) end
  return field
end

local function parseWaiter(text)
  local waiter, links = parseEntry(text)
  waiter.previous, waiter.next = match(links, '^\n(%S+) (%S+)$')
  assert(waiter.next)
  return waiter
end

-- readWaiter treats a damaged entry as absent, so that the queue mends itself around it.
local function readWaiter(lock, id)
  local text = id ~= NOBODY and read(waiterField(lock, id))
  if not text then return nil end
  local ok, waiter = pcall(parseWaiter, text)
  return ok and waiter or nil
end

local function saveWaiter(lock, waiter)
  changes[waiterField(lock, waiter.id)] = entryText(waiter) .. '\n' .. waiter.previous .. ' ' .. waiter.next
end
