-- An order's record is "<state><deadline> <quantity> b<buyer>", and for a cart that is held a space and its items. The states are
-- h held, p confirming, s sold, c cancelled, x lapsed, u refunding and r refunded.
local HELD, SOLD, PENDING = {h = true, p = true}, {s = true, u = true}, {p = true, u = true}

-- write stores a record, and sees to it that a commit is followed up and that consumers hear of the rest.
local function write(item, order, record, state)
  put(item, order, record)
  if PENDING[state] then
    table.insert(joining(item, 'r'), order)
  elseif item.events then
    table.insert(joining(item, 'e'), order .. ' ' .. match(record, '^%S+ %S+ %S+'))
  end
end

-- move gives an order another state, and its units the place that goes with it.
local function move(item, order, record, to)
  local bare, from, quantity, buyer = match(record, '^((%l)%d+ (%d+) (b%S*))')
  if not from then return record end
  quantity = quantity + 0
  if HELD[from] then item.held = item.held - quantity else item.sold = item.sold - quantity end
  if HELD[to] then
    item.held = item.held + quantity
  elseif SOLD[to] then
    item.sold = item.sold + quantity
  elseif item.perBuyer > 0 then
    put(item, buyer, format('%d', math.max((tonumber(get(item, buyer) or '') or 0) - quantity, 0)))
  end
  if PENDING[from] or PENDING[to] then item.pending = format('%d', math.max(item.pending + (PENDING[to] and 1 or -1), 0)) end
  record = to .. sub(HELD[to] and record or bare, 2)  -- only a held line needs its cart
  write(item, order, record, to)
  return record
end

-- current returns an order's record and state, or false. A hold that is past its deadline lapses here.
local function current(item, order)
  local record = get(item, order)
  local state = record and sub(record, 1, 1)
  if state == 'h' and sub(record, 2, 17) <= nowText then return move(item, order, record, 'x'), 'x' end
  return record, state
end

local budget = 250  -- of entries that this script may visit, whatever the backlog

-- reclaim visits the orders that are due. It sets item.overdue if a lapsed hold may be left.
local function reclaim(item)
  local due
  for name, lane in pairs(item.lanes) do
    if lane.due <= nowText and name ~= 'e' and (name ~= 'r' or hasStore) then
      due = due or {}
      due[#due + 1] = name
    end
  end
  for i = 1, due and #due or 0 do
    local name = due[i]
    if budget > 0 then
      popThrough(item, name, nowText, function(lines)
        local orders = {}
        for order in gmatch(lines, '[^\n]+') do orders[#orders + 1] = order end
        if #orders > 0 then fetch(item, orders) end
        for _, order in ipairs(orders) do
          local _, state = current(item, order)
          if name == 'r' and PENDING[state or ''] then
            item.unsettled = (item.unsettled or '') .. '\n' .. order
            table.insert(joining(item, 'r'), order)
          end
        end
        budget = budget - #orders - 2
        return budget > 0
      end)
    end
    local lane = item.lanes[name]
    if name ~= 'r' and lane and lane.due <= nowText and item.held > 0 then item.overdue = true end
  end
end
