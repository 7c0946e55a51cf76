-- Renews a worker's lease, does the upkeep, and hands out jobs. If it runs twice or its reply is lost, the worker has jobs
-- that it does not know of, which its next audit finds and gives back.
--
-- ARGV  the consumer, its lease, MaxAttempts, how many jobs it wants; then 1 or 0 for each of: it has jobs, it wants an
--       audit, it can take a suspect
-- Reply how long until there may be more to do, or -1; how many of the jobs, from the first, are suspects; the length of
--       the audit; the audit, as entry and ticket of each job that the worker had; entry, ticket, id and payload of each
--       new job
--#include write.lua
--#include tend.lua
local consumer, lease, maxAttempts = ARGV[FIRST], tonumber(ARGV[FIRST + 1]), tonumber(ARGV[FIRST + 2])
local wanted, holding = tonumber(ARGV[FIRST + 3]), ARGV[FIRST + 4] == '1'
local audit, takesSuspect = ARGV[FIRST + 5] == '1', ARGV[FIRST + 6] == '1'

local reply, size = {'-1', '0', '0'}, 3
if header.resting or not header.format and call('EXISTS', jobs) == 0 then return reply end
insist()
open()

local function renew() call('HSET', state, 'w:' .. consumer, int(now + lease)) end
if holding then renew() end
local more = tend(lease, maxAttempts)

if audit then
  for _, job in ipairs(pending(consumer, '-', '10000')) do
    reply[size + 1], reply[size + 2], size = job[1], int(job[4]), size + 2
  end
  reply[3] = int(size - 3)
end

local room, audited, bytes = math.min(wanted, MOST_JOBS), size, 0

-- deliver passes on a job that the consumer now has, unless it has come up before its time.
local function deliver(entry, ticket, text, fields)
  bytes = bytes + #(fields[4] or '')
  if dueAt(fields) > now then return park(entry, ticket - 1, dueAt(fields)) end
  reply[size + 1], reply[size + 2], reply[size + 3], reply[size + 4] = entry, text, fields[2], fields[4] or ''
  size, room = size + 4, room - 1
end

local function claim(entry, ticket)
  local fields = read(entry)
  give(entry, consumer, ticket + 1)  -- which drops an entry that was deleted by hand
  if fields then deliver(entry, ticket + 1, int(ticket + 1), fields) end
end

-- Any of a dead worker's jobs may have killed it. So no worker runs two on their last attempts, and only the culprit dies.
local suspect = room > 0 and takesSuspect and pending(SUSPECT, '-', '1')[1]
if suspect then
  claim(suspect[1], suspect[4])
  reply[2] = size > audited and '1' or '0'
end

local ripe = room > 0 and call('ZRANGEBYSCORE', due, '-inf', int(now), 'LIMIT', '0', int(room)) or {}
for _, entry in ipairs(ripe) do
  if bytes >= MOST_BYTES then break end
  call('ZREM', due, entry)
  local ticket = ticketOf(entry, PARKED)  -- nil for a delayed job that the group has yet to read
  if ticket then claim(entry, ticket) end
end

-- A delayed job takes no room, and a large one makes the reads before it small, so one read may not be enough.
local left, drained = MOST_JOBS, false
while room > 0 and left > 0 and bytes < MOST_BYTES and not drained do
  local asked = math.min(room, left, readable())
  local streams = call('XREADGROUP', 'GROUP', GROUP, consumer, 'COUNT', int(asked), 'STREAMS', jobs, '>')
  local found = streams and streams[1] and streams[1][2] or {}
  for _, job in ipairs(found) do
    if job[2][5] then call('ZREM', due, job[1]) end
    if job[1] == header.large then
      header.largest = 0
      call('HDEL', state, 'largest', 'large')
    end
    deliver(job[1], 1, '1', job[2])
  end
  left, drained = left - #found, #found < asked
end

if size > audited and not holding then renew() end
if more or wanted > 0 and not drained then
  reply[1] = '0'
elseif wanted > 0 then
  if not header.hungry then call('HSET', state, 'hungry', '1') end
  local soonest = call('ZRANGE', due, '0', '0', 'WITHSCORES')
  if soonest[1] ~= '' then reply[1] = int(math.max(soonest[2] - now, 0)) end
end
return reply
