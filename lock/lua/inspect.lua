-- Reports live holders and waiters: those of one lock, or of one page of the table. It only reads.
--
-- ARGV  MaxLease, inbox, clock seen, field or '' for a page, cursor (an HSCAN cursor, or the id of a node)
-- Reply the next cursor ('0' at the end), the pause that is left, and then for each entry:
--       name, state ('?' if damaged), ticket, token, time since the token, time left
--#include single.lua

local only, cursor = ARGV[4], ARGV[5]
local PAGE = 200

local reply = {'0', format('%d', math.max(epoch.opens - now, 0))}

local function report(field, entry)
  if entry and (entry.state == CANCELLED or ends(entry) <= now) then return end
  if entry and entry.state == HELD and entry.stamp + entry.lease <= now then entry.state = KEPT end
  local at = #reply
  reply[at + 1], reply[at + 2], reply[at + 3] = sub(lockFieldOf(field), 2), entry and entry.state or '?', entry and entry.ticket or ''
  for i, number in ipairs(entry and {entry.token, math.max(now - entry.token, 0), ends(entry) - now} or {0, 0, 0}) do
    reply[at + 3 + i] = format('%d', number)
  end
end

local function reportLock(field, text)
  local lock = openLock(field, text)
  if not lock or lock.holder then report(field, lock and lock.holder) end
end

if only ~= '' then
  if cursor == '0' then reportLock(only) end
  local lock = openLock(only)
  if not lock then return reply end
  if cursor == '0' then cursor = (lock.sharers or lock).first end
  for _ = 1, PAGE do
    local node = readNode(lock, cursor)
    if not node then return reply end
    report(only, node)
    cursor = node.next
    if cursor == NOBODY and node.state ~= WAITING then cursor = lock.first end
  end
  reply[1] = cursor
  return reply
end

local page = call('HSCAN', key, cursor, 'COUNT', PAGE)
reply[1], page = page[1], page[2]
for i = 1, #page, 2 do
  local field, kind = page[i], sub(page[i], 1, 1)
  if kind == 'L' then
    reportLock(field, page[i + 1])
  elseif kind == 'W' then
    local node = parseNode(page[i + 1])
    if node then report(field, node) end
  end
end
return reply
