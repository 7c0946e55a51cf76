-- A lane is a queue of chunks in an item's hash, and a chunk is what one script added: "<due>", then a line for each entry.
-- Chunks fall due in order, so no sorted set is needed. The lane named by a number has the holds that last so many
-- microseconds, r the orders that wait for the store, and e the events, whose chunks carry the item's clock instead.

local function readLanes(item, text)
  for name, head, tail, due in gmatch(text, '(%w+):(%d+):(%d+):(%d+)') do
    item.lanes[name] = {head = head + 0, tail = tail + 0, due = due + 0}
  end
end

local function chunkField(name, number) return format('q%s:%d', name, number) end

local function join(item, name, entry)
  local entries = item.joining[name]
  if entries then entries[#entries + 1] = entry else item.joining[name] = {entry} end
end

-- popThrough removes the chunks of a lane that are due by a time, and gives each to take, until that returns false.
local function popThrough(item, name, time, take)
  local lane, more = item.lanes[name], true
  while more and lane.head <= lane.tail do
    local field = chunkField(name, lane.head)
    local chunk = get(item, field) or ''
    lane.due = tonumber(sub(chunk, 1, 16)) or 0
    if lane.due > time then break end
    drop(item, field)
    lane.head, more = lane.head + 1, take(sub(chunk, 17))
  end
  if lane.head > lane.tail then item.lanes[name] = nil end
  item.lanesChanged = true
end

local function saveLanes(item)
  for name, entries in pairs(item.joining) do
    local due = name == 'e' and item.epoch.clock or now + (tonumber(name) or maxLease)
    local lane = item.lanes[name] or {head = 1, tail = 0, due = name == 'e' and now or due}
    item.lanes[name], lane.tail, item.lanesChanged = lane, lane.tail + 1, true
    put(item, chunkField(name, lane.tail), format('%016d\n', due) .. concat(entries, '\n'))
  end
  if not item.lanesChanged then return end
  local texts = {}
  for name, lane in pairs(item.lanes) do
    texts[#texts + 1] = format('%s:%d:%d:%d', name, lane.head, lane.tail, lane.due)
  end
  put(item, 'lanes', concat(texts, ' '))
end
