-- Takes holds. A line's text is the record after its deadline. The answer for a new hold is the record up to there; an order
-- that exists is answered with its record, and the client compares.
local holdStart = 'h' .. dueIn(holdFor)

-- refusal returns the answer for a line that gets no new hold.
local function refusal(item, order, units, buyer)
  local fields, limit = item.fields, item.perBuyer
  if fields[order] then return (current(item, order)) end
  if item.shut then return item.shut end
  if limit > 0 then
    if buyer == 'b' then return '!anonymous' end
    local earlier = fields[buyer] and (tonumber(fields[buyer]) or limit) or 0
    if earlier + units > limit then return item.overdue and '!again' or '!limit' end
  end
  if item.held + item.sold + units > item.quantity then return item.overdue and '!again' or '!soldout' end
end

local function hold(item, order, text, units, buyer)
  item.held, item.grows = item.held + units, true
  if item.perBuyer > 0 then
    local earlier = item.fields[buyer]
    put(item, buyer, not earlier and units == 1 and '1' or format('%d', (earlier or 0) + units))
  end
  write(item, order, holdStart .. text, 'h')
  local lane = item.joining and item.joining[holdFor] or joining(item, holdFor)
  lane[#lane + 1] = order
  return holdStart
end

-- readLine returns the quantity and the buyer's field. Most orders are for one unit, and in no cart.
local function readLine(text, inCart)
  if not inCart and sub(text, 2, 3) == '1 ' then return 1, sub(text, 4) end
  local quantity, buyer = match(text, '^ (%d+) (%S+)')
  return quantity + 0, buyer
end

local function reserveEach(item, at, count)
  local names, units, limited = {}, {}, item.perBuyer > 0
  local step = limited and 2 or 1
  for i = 1, count do
    local buyer
    units[i], buyer = readLine(ARGV[at + 2 * i])
    names[step * i - step + 1] = ARGV[at + 2 * i - 1]
    if limited then names[2 * i] = buyer end
  end
  fetch(item, names)
  for i = 1, count do
    local order, buyer = ARGV[at + 2 * i - 1], limited and names[2 * i]
    reply[answers + i] = refusal(item, order, units[i], buyer) or hold(item, order, ARGV[at + 2 * i], units[i], buyer)
  end
end

local function reserveCart(cart, at)
  local refusals, units, buyer, refused = {}, {}, nil, false
  for i, item in ipairs(cart) do
    units[i], buyer = readLine(ARGV[at + 2 * i], true)
    fetch(item, {ARGV[at + 1], buyer})
    -- A store could not commit the cart as a whole if it had only some of the items.
    refusals[i] = not item.generation ~= not cart[1].generation and '!mixed' or refusal(item, ARGV[at + 1], units[i], buyer)
    refused = refused or refusals[i]
  end
  for i, item in ipairs(cart) do
    reply[answers + i] = refused and (refusals[i] or '') or hold(item, ARGV[at + 1], ARGV[at + 2 * i], units[i], buyer)
  end
end

return function(_, cart, at, count)
  if #cart > 1 then reserveCart(cart, at) else reserveEach(cart[1], at, count) end
end
