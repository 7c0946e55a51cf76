-- A lane is a queue of chunks in an item's hash, and a chunk is what one script added: "<due>", then a line for each entry.
-- Chunks fall due in order, so no sorted set is needed. The lane named by a number has the holds that last so many
-- microseconds, r the orders that wait for the store, and e the events, whose chunks carry the item's clock instead.
-- Times stay texts of 16 digits, which compare as the numbers do, and cost no conversion.

local function readLanes(item, text)
  for name, head, tail, due in gmatch(text, '(%w+):(%d+):(%d+):(%d+)') do
    item.lanes[name] = {head = head, tail = tail, due = due}
  end
end

local function chunkField(name, number) return 'q' .. name .. ':' .. number end

-- joining returns the entries of the chunk that this script adds to a lane. The caller adds at least one.
local function joining(item, name)
  item.joining = item.joining or {}
  local entries = item.joining[name] or {}
  item.joining[name] = entries
  return entries
end

-- popThrough removes the chunks of a lane that are due by a time, and gives each to take, until that returns false.
local function popThrough(item, name, time, take)
  local lane, more = item.lanes[name], true
  while more and lane.head + 0 <= lane.tail + 0 do
    local field = chunkField(name, lane.head)
    local due, lines = match(get(item, field) or '', '^(%d+)(.*)')
    lane.due = due or time
    if lane.due > time then break end
    drop(item, field)
    lane.head, more = format('%d', lane.head + 1), take(lines or '')
  end
  if lane.head + 0 > lane.tail + 0 then item.lanes[name] = nil end
  item.lanesChanged = true
end

local dues = {}  -- of the chunks that this script adds, by lane
local function dueIn(name)
  dues[name] = dues[name] or format('%016d', now + (tonumber(name) or maxLease))
  return dues[name]
end

local function saveLanes(item)
  if not item.joining and not item.lanesChanged then return end
  for name, entries in pairs(item.joining or {}) do
    local due = name == 'e' and format('%016d', item.clock) or dueIn(name)
    local lane = item.lanes[name] or {head = '1', tail = '0', due = name == 'e' and nowText or due}
    item.lanes[name] = lane
    -- Overdue orders join again and again, and must not pile up in one chunk. Events with one clock must stay in one.
    local most = name == 'r' and 250 or #entries
    for first = 1, #entries, most do
      lane.tail = format('%d', lane.tail + 1)
      put(item, chunkField(name, lane.tail), due .. '\n' .. concat(entries, '\n', first, math.min(first + most - 1, #entries)))
    end
  end
  local text = ''
  for name, lane in pairs(item.lanes) do
    text = text .. name .. ':' .. lane.head .. ':' .. lane.tail .. ':' .. lane.due .. ' '
  end
  put(item, 'lanes', text)
end
