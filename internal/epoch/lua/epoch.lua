-- Decides whether Redis may have lost writes to a hash. It needs observe.lua, and a second field, 'epoch:history':
--
--   <run_id of the last writer> <longest lease of any client> <time of the last possible loss> <its cause>
--
-- The hash is paused until no lease from before that loss can be live. State that does not lapse, such as a cached value, is
-- void after a loss however long ago it was.

local function infoField(info, name)
  return sub(match(info, name .. ':(%w+)') or '0', 1, 16)
end

local function epochHeader(epoch)
  return format('1 %s %s %016d', epoch.opens > now and 'p' or 'o', epoch.writer, epoch.clock)
end

-- lastLoss returns the latest time at which this server may have lost writes, and why, given that it has another replid
-- than the header. It returns nothing for the same process, which takes a new replid when its first replica attaches.
local function lastLoss(header, sameProcess, server)
  local RESTART, PROMOTION, EVICTION = 1, 2, 3
  -- Redis does not tell when it was promoted.
  if find(infoField(replication, 'master_replid2'), '[^0]') then return now, PROMOTION end
  -- It clears master_replid2 when it makes or drops a backlog, but still counts the command that promoted it.
  local commands = sameProcess and '' or call('INFO', 'commandstats')
  if find(commands, 'cmdstat_replicaof:calls=[1-9]') or find(commands, 'cmdstat_slaveof:calls=[1-9]') then
    return now, PROMOTION
  end
  if not header and infoField(call('INFO', 'stats'), 'evicted_keys') ~= '0' then return now, EVICTION end
  if not sameProcess then
    -- A restart, or a slot that has moved here: harmless once this server has been up for a lease.
    -- Uptime is rounded, up to a second too high.
    return now - math.max(infoField(server, 'uptime_in_seconds') - 1, 0) * 1000000, RESTART
  end
end

-- readEpoch takes a hash's header, or false if it has none, and the highest clock that the client had seen there before it
-- sent this call. It returns nil for another format, or {writer, clock, opens, cause}, with history added if both fields
-- must be written, and forgot if the hash is absent or may lack a write. With thorough, it also records maxLease for a calm hash.
local function readEpoch(key, header, seen, maxLease, thorough)
  local ROLLBACK, UNKNOWN = 4, 5
  local state, writer, clock = 'o', '0', 0
  if header then
    state, writer, clock = match(header, '^1 ([op]) (%x+) (%d+)$')
    if not state then return nil end
  end
  local epoch = {writer = replid or writer, clock = clock + 0, opens = 0, cause = 0}
  local rolledBack = seen + 0 > epoch.clock
  if header and state == 'o' and epoch.writer == writer and not rolledBack and not thorough then return epoch end

  local history = call('HGET', key, 'epoch:history')
  local run, longest, lostAt, cause = match(history or '', '^(%x+) (%d+) (%d+) (%d)$')
  run, longest, lostAt, cause = run or '0', math.max(longest or 0, maxLease), tonumber(lostAt) or 0, tonumber(cause) or 0

  local at, why
  if epoch.writer ~= writer then
    local server = call('INFO', 'server')
    at, why = lastLoss(header, run == infoField(server, 'run_id'), server)
    run = infoField(server, 'run_id')
  elseif not header then
    at, why = now, UNKNOWN
  end
  if rolledBack then at, why = now, at and at + longest > now and why or ROLLBACK end
  -- A hash that was written well after this server started has come by a slot move, not from a snapshot.
  epoch.forgot = not header or rolledBack or at ~= nil and at + longest > epoch.clock
  if at and at > lostAt and at + longest > now then lostAt, cause = at, why end

  if lostAt + longest > now then
    epoch.opens, epoch.cause = lostAt + longest, cause
  elseif lostAt > 0 then
    longest, lostAt, cause = maxLease, 0, 0  -- so that a MaxLease that nobody uses any more is forgotten
  end
  local text = format('%s %d %d %d', run, longest, lostAt, cause)
  if text ~= history or rolledBack or epochHeader(epoch) ~= header then
    epoch.history, epoch.clock = text, math.max(epoch.clock, seen)
  end
  return epoch
end
