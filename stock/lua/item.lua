-- One item: a hash with all that is needed to sell it, so that Redis keeps or loses it whole. docs/stock-format.md lists
-- the fields. Writes are gathered, and made at the end by save.
--
-- Every script takes as ARGV[1] MaxLease, and as ARGV[2] 's' if the shelf has a store and 'e' if it has a queue for events.
--#include observe.lua
local concat, gmatch = table.concat, string.gmatch
local maxLease, nowText = ARGV[1] + 0, format('%016d', now)
local hasStore, hasQueue = find(ARGV[2], 's', 1, true), find(ARGV[2], 'e', 1, true)

local function put(item, field, value)
  local writes, n = item.writes, item.puts
  writes[n + 1], writes[n + 2], item.puts, item.fields[field] = field, value, n + 2, value
end

local function drop(item, field)
  item.drops = item.drops or {}
  item.drops[#item.drops + 1] = field
end

-- fetch brings fields into item.fields, with false for an absent one.
local function fetch(item, names)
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
  local quantity, perBuyer, opens, closes = match(terms, '^%d+ (%d+) (%d+) (%d+) (%d+) %d+ %d+$')
  if not quantity then return false end
  item.terms, item.quantity, item.perBuyer = terms, quantity + 0, perBuyer + 0
  item.shut = opens ~= '0' and now < opens + 0 and '!early' or closes ~= '0' and now >= closes + 0 and '!late'
  return true
end

local function halt(item, reason)
  put(item, 'halt', reason)
  item.status, item.claim = 'stopped', nil
end

local function reopen(item)
  drop(item, 'halt')
  item.status, item.claim = 'live', nil
end

-- checkEpoch sets the item's clock, and returns whether it may lack a write, or nil for another format.
local function checkEpoch(item, header, seen)
  local clock = calm and header and sub(header, 1, #calm) == calm and tonumber(sub(header, #calm + 1))
  if clock and clock >= seen + 0 then
    item.clock = clock
    return false
  end
  --#include epoch.lua
  local epoch = readEpoch(item.key, header, seen, maxLease)
  if not epoch then return nil end
  -- An item never pauses, so its header starts as a calm one does.
  item.clock, item.start = epoch.clock, sub(epochHeader({writer = epoch.writer, clock = 0, opens = 0}), 1, -17)
  if epoch.history then put(item, 'epoch:history', epoch.history) end
  return epoch.forgot or false
end

-- openItem gives the status absent, foreign (not in this format), stopped, claimed (by a rebuild), unstored (for a shelf with
-- a store) or live. It records a possible loss, which the next write to the header would hide.
local function openItem(key, seen)
  local item = {
    key = key, status = 'foreign', fields = {}, writes = {false, false, false, false, false, false, false, false}, puts = 0,
    lanes = {}, joining = false, held = 0, sold = 0, levels = '0 0 0', terms = false, quantity = 0, perBuyer = 0, shut = false,
    pending = '0', clock = false, grows = false,
  }
  local stored = redis.pcall('HMGET', key, 'epoch', 'terms', 'levels', 'generation', 'halt', 'lanes', 'events')
  if not stored or stored.err and sub(stored.err, 1, 9) == 'WRONGTYPE' then return item end
  if stored.err then error(stored) end
  local header, held, sold, pending = stored[1], match(stored[3] or item.levels, '^(%d+) (%d+) (%d+)$')
  if not held or stored[2] and not readTerms(item, stored[2]) then return item end
  if not header and not item.terms then
    item.status = 'absent'
    return item
  end
  local forgot = checkEpoch(item, header, seen)
  if forgot == nil then return item end

  item.status, item.held, item.sold, item.pending, item.levels = 'live', held + 0, sold + 0, pending, stored[3] or item.levels
  if stored[4] then item.generation = stored[4] end
  if stored[6] then readLanes(item, stored[6]) end
  if forgot or not stored[5] and not (item.terms and stored[3]) then
    halt(item, 'stopped')
  elseif stored[5] then
    local ends
    item.claim, ends, item.was = match(stored[5], '^(%w+) (%d+) (%l+)$')
    item.status = ends and ends + 0 > now and 'claimed' or 'stopped'
    if item.status == 'stopped' and item.was == 'live' then reopen(item) end  -- the claim has lapsed, and has changed nothing
  end
  if hasStore and item.status == 'live' and not item.generation then item.status = 'unstored' end
  if hasQueue or stored[7] then item.events = true end
  if hasQueue and not stored[7] then put(item, 'events', '1') end
  return item
end

-- begin makes a hash for an absent item. generation is false if it has no store, and '1' while it is not known which.
local firstBegun  -- asking INFO about one such item tells about all
local function begin(item, seen, generation)
  if firstBegun then
    item.start = firstBegun.start
    put(item, 'epoch:history', firstBegun.fields['epoch:history'])
  else
    checkEpoch(item, false, seen)
    firstBegun = item
  end
  item.clock, item.events, item.generation, item.grows = seen + 0, hasQueue, generation, true
  if generation then put(item, 'generation', generation) end
  if hasQueue then put(item, 'events', '1') end
end

-- save writes what has changed. A full server refuses a script's first write, unless that only deletes, and lets the later
-- ones pass: so orders are still settled there, and only what grows is refused.
local function save(item)
  -- A clock that keeps up is what tells a move of the slot from a restart with an old snapshot.
  if not item.clock or item.puts == 0 and not (item.drops or item.lanesChanged or item.joining or item.clock + maxLease / 6 < now) then return end
  item.clock, item.levels = item.clock < now and now or item.clock + 1, format('%d %d ', item.held, item.sold) .. item.pending
  saveLanes(item)
  if item.drops then
    call('HDEL', item.key, unpack(item.drops))
  elseif not item.grows then
    call('HDEL', item.key, '')
  end
  local header = (item.start or calm) .. (item.clock == now and nowText or format('%016d', item.clock))
  call('HSET', item.key, 'epoch', header, 'levels', item.levels, unpack(item.writes, 1, item.puts))
end

-- report returns "<status> <flags> <clock> <now> <due> <levels> <generation> <terms>", and after a newline each order
-- whose commit is overdue. due is when a lane next needs a visit, or 0. The flags are b for INFO denied, o if lapsed holds are
-- left, q if the item has events, e if some are waiting, and d if those may be delivered now.
local function report(item)
  local due, events = nil, item.lanes.e
  for _, lane in pairs(item.lanes) do
    if not due or lane.due < due then due = lane.due end
  end
  return item.status .. (replid and ' -' or ' b') .. (item.overdue and 'o' or '') .. (item.events and 'q' or '')
    .. (events and (events.due <= nowText and 'ed ' or 'e ') or ' ') .. (item.clock == now and nowText or format('%d', item.clock or 0))
    .. ' ' .. nowText .. ' ' .. (due or '0') .. ' ' .. item.levels .. ' ' .. (item.generation or '0') .. ' '
    .. (item.terms or '0 0 0 0 0 0 0') .. (item.unsettled or '')
end
