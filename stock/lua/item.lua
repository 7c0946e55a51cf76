-- One item: a hash with all that is needed to sell it, so that Redis keeps or loses it whole. docs/stock-format.md lists
-- the fields. Writes are gathered, and made at the end by save.
--
-- Every script takes as ARGV[1] MaxLease, and as ARGV[2] 's' if the shelf has a store and 'e' if it has a queue for events.
--#include observe.lua
--#include epoch.lua
local concat, gmatch = table.concat, string.gmatch
local maxLease = ARGV[1] + 0
local hasStore, hasQueue = find(ARGV[2], 's', 1, true), find(ARGV[2], 'e', 1, true)

local function put(item, field, value)
  local n = item.puts
  item.writes[n + 1], item.writes[n + 2], item.puts, item.fields[field] = field, value, n + 2, value
end

local function drop(item, field)
  item.drops[#item.drops + 1] = field
end

-- fetch brings fields into item.fields, with false for an absent one.
local function fetch(item, names)
  if #names == 0 then return end
  local fields, values = item.fields, call('HMGET', item.key, unpack(names))
  for i = 1, #names do
    if fields[names[i]] == nil then fields[names[i]] = values[i] end
  end
end

local function get(item, field)
  if item.fields[field] == nil then item.fields[field] = call('HGET', item.key, field) end
  return item.fields[field]
end

--#include lanes.lua

local function readTerms(item, terms)
  local revision, quantity, perBuyer, opens, closes = match(terms, '^(%d+) (%d+) (%d+) (%d+) (%d+) %d+ %d+$')
  if not revision then return false end
  item.terms, item.revision, item.quantity, item.perBuyer = terms, revision + 0, quantity + 0, perBuyer + 0
  item.shut = now < opens + 0 and '!early' or closes ~= '0' and now >= closes + 0 and '!late'
  return true
end

local function halt(item, reason)
  put(item, 'halt', reason)
  item.status, item.claim = 'stopped', nil
end

-- openItem gives the status absent, foreign (not in this format), stopped, claimed (by a rebuild), unstored (for a shelf with
-- a store) or live. It records a possible loss, which the next write to the header would hide.
local function openItem(key, seen)
  local item = {key = key, status = 'foreign', fields = {}, writes = {}, puts = 0, drops = {}, lanes = {}, joining = {}, held = 0, sold = 0}
  local stored = redis.pcall('HMGET', key, 'epoch', 'terms', 'levels', 'generation', 'halt', 'lanes', 'events')
  if not stored or stored.err and sub(stored.err, 1, 9) == 'WRONGTYPE' then return item end
  if stored.err then error(stored) end
  local header, held, sold = stored[1], match(stored[3] or '0 0', '^(%d+) (%d+)$')
  if not held or stored[2] and not readTerms(item, stored[2]) then return item end
  item.generation, item.events = stored[4], stored[7]
  if not header and not item.terms then
    item.status = 'absent'
    return item
  end
  item.epoch = readEpoch(key, header, seen, maxLease)
  if not item.epoch then return item end

  item.status, item.held, item.sold = 'live', held + 0, sold + 0
  readLanes(item, stored[6] or '')
  if item.epoch.forgot or not stored[5] and not (item.terms and stored[3]) then
    halt(item, 'stopped')
  elseif stored[5] then
    local ends
    item.claim, ends, item.was = match(stored[5], '^(%w+) (%d+) (%l+)$')
    item.status = ends and ends + 0 > now and 'claimed' or 'stopped'
  elseif hasStore and not item.generation then
    item.status = 'unstored'
  end
  if hasQueue and not item.events then
    item.events = true
    put(item, 'events', '1')
  end
  return item
end

-- begin makes a hash for an absent item.
local function begin(item, seen)
  item.epoch, item.events, item.grows = readEpoch(item.key, false, seen, maxLease), hasQueue, true
  if hasQueue then put(item, 'events', '1') end
end

-- save writes what has changed. A full server refuses a script's first write, unless that only deletes, and lets the later
-- ones pass: so orders are still settled there, and only what grows is refused.
local function save(item)
  local epoch = item.epoch
  if not epoch then return end
  -- A clock that keeps up is what tells a move of the slot from a restart with an old snapshot.
  local behind = epoch.clock + maxLease / 6 < now
  if item.puts == 0 and not (behind or item.lanesChanged or epoch.history or next(item.joining)) then return end
  epoch.clock, epoch.opens = math.max(epoch.clock + 1, now), 0
  saveLanes(item)
  put(item, 'epoch', epochHeader(epoch))
  put(item, 'levels', format('%d %d', item.held, item.sold))
  if epoch.history then put(item, 'epoch:history', epoch.history) end
  if #item.drops > 0 or not item.grows then call('HDEL', item.key, '', unpack(item.drops)) end
  call('HSET', item.key, unpack(item.writes))
end

-- report returns "<status> <flags> <clock> <now> <due> <held> <sold> <generation> <terms>", and after a newline each order
-- whose commit is overdue. due is when a lane next needs a visit, or 0. The flags are b for INFO denied, o if lapsed holds are
-- left, e if events are kept, and d if those may be delivered now.
local function report(item)
  local due, events = 0, item.lanes.e
  for _, lane in pairs(item.lanes) do
    if due == 0 or lane.due < due then due = lane.due end
  end
  return format('%s -%s%s%s %d %d %d %d %d %s %s', item.status, replid and '' or 'b', item.overdue and 'o' or '',
    events and (events.due <= now and 'ed' or 'e') or '', item.epoch and item.epoch.clock or 0, now, due, item.held, item.sold,
    item.generation or '0', item.terms or '0 0 0 0 0 0 0') .. (item.unsettled or '')
end
