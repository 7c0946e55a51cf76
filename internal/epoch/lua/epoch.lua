-- Notices that Redis may have lost writes to a hash. The hash's field 'epoch' is its header:
--
--   1 <replid> <run> <longest lease> <cause> <opens> <sequence> <mark>
--
-- 1 is the format version of the whole hash. replid and run say which server wrote last ('0' if INFO was denied).
-- No lease from lost state outlives <opens>. <sequence> rises with each write. <mark> belongs to the feature.
local replication = allowed('INFO', 'replication') and redis.pcall('INFO', 'replication')
local blind = type(replication) ~= 'string'

-- infoField cuts ids to 16 digits, which still tells servers apart.
local function infoField(info, name)
  local _, last = find(info, name, 1, true)
  return last and match(sub(info, last + 1, last + 16), '^%w+')
end

local replid = not blind and infoField(replication, 'master_replid:')
blind = not replid
-- A replica has its primary's replid, and would answer from old data.
if not blind and not find(replication, 'role:master', 1, true) then
  return redis.error_reply('READONLY replica')
end

-- reviewEpoch is the slow path of readEpoch.
local function reviewEpoch(header, seen, maxLease)
  local NONE, RESTART, PROMOTION, EVICTION, ROLLBACK, UNKNOWN = 0, 1, 2, 3, 4, 5
  local writer, run, longest, cause, opens, sequence, mark = '0', '0', maxLease, NONE, 0, 0, 0
  if header then
    writer, run, longest, cause, opens, sequence, mark = match(header, '^1 (%x+) (%x+) (%d+) (%d) (%d+) (%d+) (%d+)$')
    if not writer then return nil end
    longest, cause, opens = tonumber(longest), tonumber(cause), tonumber(opens)
    sequence, mark = tonumber(sequence), tonumber(mark)
  end
  local changed = not header
  if maxLease > longest then
    if opens > 0 then opens = opens + maxLease - longest end
    longest, changed = maxLease, true
  end

  local lostAt, why
  if blind then
    if not header then lostAt, why = now, UNKNOWN end
  elseif writer ~= replid then
    local server = call('INFO', 'server')
    local thisRun = infoField(server, 'run_id:')
    if find(infoField(replication, 'master_replid2:') or '0', '[^0]') then
      -- Redis does not tell when it was promoted.
      lostAt, why = now, PROMOTION
    elseif not header and infoField(call('INFO', 'stats'), 'evicted_keys:') ~= '0' then
      lostAt, why = now, EVICTION
    elseif run ~= thisRun then
      -- A restart, or a slot that moved here, which is harmless on a server that has been up for a lease. Uptime is
      -- rounded, up to a second too high.
      local uptime = math.max(infoField(server, 'uptime_in_seconds:') - 1, 0)
      lostAt, why = now - uptime * 1000000, RESTART
    end
    -- What is left is the same server, which takes a new replid when its first replica attaches.
    writer, run, changed = replid, thisRun, true
  end
  if seen > sequence then lostAt, why = now, why or ROLLBACK end

  if lostAt then
    if lostAt + longest > math.max(now, opens) then opens, cause = lostAt + longest, why end
    -- Writes come slower than microseconds, so this is above every sequence number that was lost.
    sequence, changed = math.max(now, seen, sequence), true
  end
  return format('1 %s %s %d %d %d', writer, run, longest, cause, opens), cause, opens, sequence, mark, changed
end

-- epochReader returns readEpoch(header, seen), for a client with the given longest lease. header is false if absent;
-- seen is the highest sequence number that the client had from this hash before it sent this call.
--
-- readEpoch returns the header's front part, cause, opens, sequence and mark, and whether the header must be written
-- even if nothing else is. It returns nil for a header of another format.
local function epochReader(maxLease)
  local unchanged = '^(1 ' .. (replid or '%x+') .. ' %x+ ' .. maxLease .. ' (%d) (%d+)) (%d+) (%d+)$'
  return function(header, seen)
    local front, cause, opens, sequence, mark = match(header or '', unchanged)
    if front then
      sequence = tonumber(sequence)
      if seen <= sequence then return front, cause + 0, opens + 0, sequence, mark + 0, false end
    end
    return reviewEpoch(header, seen, tonumber(maxLease))
  end
end

local function epochHeader(front, sequence, mark)
  return format('%s %d %d', front, sequence, mark)
end
