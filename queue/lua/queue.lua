-- The start of every queue script. docs/queue.md has the stored format.
--
-- A job is one stream entry for its whole life, so it exists exactly as long as that entry does. Once read, it is pending
-- under a worker's consumer or under PARKED, SUSPECT or DEAD. The other two keys only add to that, and either may be lost.
--
-- KEYS  the stream, the state hash, the due set
-- ARGV  the channel for hints, the queue's name, the retention; then each script's own, from FIRST
local jobs, state, due = KEYS[1], KEYS[2], KEYS[3]
local channel, name, retention, FIRST = ARGV[1], ARGV[2], tonumber(ARGV[3]), 4

local GROUP, PARKED, SUSPECT, DEAD = 'workers', 'parked', 'suspect', 'dead'
-- An entry's delivery count is its ticket: the attempts used, plus a ROUND for each time that some were given back. So no
-- two deliveries of a job have the same.
local ROUND = 1000000
-- One script moves at most MOST_JOBS in each of its steps, and reads about MOST_BYTES of payloads.
local MOST_JOBS, MOST_BYTES = 128, 1048576
-- An id's record starts with the token of the call that added it.
local TOKEN = 16

local stored = call('HMGET', state, 'format', 'resting', 'hungry', 'largest', 'until', 'tend', 'sweep', 'cursor', 'mend', 'large')
if stored[1] and stored[1] ~= '1' then return redis.error_reply('FORMAT unknown') end
local header = {
  format = stored[1], resting = stored[2], hungry = stored[3], largest = tonumber(stored[4] or 0),
  kept = tonumber(stored[5] or 0), tend = tonumber(stored[6] or 0), sweep = tonumber(stored[7] or 0),
  cursor = stored[8] or '0', mend = stored[9], large = stored[10],
}

local time = call('TIME')
now = time[1] * 1000000 + time[2]

local function int(number) return format('%d', number) end

local function addedAt(entry) return match(entry, '^%d+') * 1000 end

-- after returns the lowest entry id above entry.
local function after(entry)
  local millis, sequence = match(entry, '^(%d+)-(%d+)$')
  return millis .. '-' .. int(sequence + 1)
end

-- readable is how many unread entries one script may ask for. header.largest bounds their sizes, up to the entry header.large.
local function readable() return math.max(1, math.min(MOST_JOBS, math.floor(MOST_BYTES / (header.largest + 1)))) end

-- read returns an entry's fields, or nil if it is gone.
local function read(entry)
  local found = call('XRANGE', jobs, entry, entry)[1]
  return found and found[2]
end

-- dueAt is when the job with these fields may first run.
local function dueAt(fields) return fields[5] == 'due' and tonumber(fields[6]) or 0 end

-- pending lists {entry, consumer, idle time, ticket}.
local function pending(consumer, from, count) return call('XPENDING', jobs, GROUP, from, '+', count, consumer) end

-- ticketOf returns nil unless consumer has the entry.
local function ticketOf(entry, consumer)
  local found = call('XPENDING', jobs, GROUP, entry, entry, '1', consumer)[1]
  return found and found[4]
end

local function hasGroup()
  local failure = redis.pcall('XPENDING', jobs, GROUP, '-', '-', '1').err
  if failure and not find(failure, 'NOGROUP', 1, true) then call('XPENDING', jobs, GROUP) end  -- raises it
  return not failure
end
