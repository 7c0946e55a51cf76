-- Acquires, renews and releases any number of locks. Running it twice is harmless: each operation carries the id of its
-- claim, and finds its own earlier work.
--
-- KEYS  lock tables
-- ARGV  MaxLease, inbox, deadline for acquires, one letter for each operation's kind, and then for each table:
--       sequence seen, count of operations, 'epoch', a field for each operation, a ticket for each operation
-- Reply now, 1 if INFO is denied, the latest end of a pause, its cause; for each table its sequence and a token; and then
--       position, answer and two numbers for each operation that did not simply succeed. An acquire that simply
--       succeeded has its table's token.
--#include table.lua

local late, kinds = ARGV[3] + 0 < now, ARGV[4]
local TRY, LOCK, RENEW, RELEASE, CANCEL = 116, 108, 110, 114, 99  -- t l n r c; 'm' is LOCK for many goroutines
local GRANTED, BUSY, PAUSED, AGAIN, GONE, FORCED, FULL, DAMAGED, FOREIGN = 1, 2, 3, 4, 5, 6, 7, 8, 9
local byte, args = string.byte, ARGV

-- Most calls meet no queue, and need not pay for defining the functions that deal with one.
local slowPath
local function loadSlowPath()
  --#include operations.lua
  return operate
end

local reply, length = {now, blind and 1 or 0, 0, 0, 0, 0}, 4 + 2 * #KEYS
local at, done = 5, 0  -- where the next table's arguments start, and the operations before it

local function serve(t)
  local count, last = args[at + 1] + 0, length
  local stored = redis.pcall('HMGET', KEYS[t], unpack(args, at + 2, at + 2 + count))
  if stored.err and not find(stored.err, '^WRONGTYPE') then error(stored.err, 0) end
  local usable = not stored.err and openTable(KEYS[t], stored[1], args[at])
  local token, stamp = 0, nil
  local grantable = usable and opens <= now and not late and not full
  if usable then
    -- Locks of different names can share a token.
    token = highestToken + 1
    highestToken = token
  end

  for i = 1, count do
    local kind, field, ticket = byte(kinds, done + i), args[at + 2 + i], args[at + 2 + count + i]
    local record = usable and changes[field]
    if record == nil then record = stored[i + 1] end

    if not record and grantable and (kind == LOCK or kind == TRY) then
      stamp = stamp or format('\th %d 1 %d', token, now)
      changes[field] = ticket .. stamp
    elseif record and kind == RELEASE and sub(record, 1, 24) == ticket and not find(record, '\n', 1, true) then
      changes[field] = false
    else
      local answer, a, b = FOREIGN
      if usable then
        slowPath = slowPath or loadSlowPath()
        answer, a, b = slowPath(kind, field, record, ticket)
      end
      if answer then
        reply[last + 1], reply[last + 2], reply[last + 3], reply[last + 4] = done + i - 1, answer, a or 0, b or 0
        last = last + 4
      end
    end
  end

  if usable then
    commit()
    if opens > reply[3] then reply[3], reply[4] = opens, cause end
  end
  reply[3 + 2 * t], reply[4 + 2 * t] = usable and sequence or 0, token
  at, done, length = at + 3 + 2 * count, done + count, last
end

for t = 1, #KEYS do
  evenIfFull(serve, t)
end
reply[length + 1] = nil  -- cuts off what a first try on a full server left
return reply
