-- Takes holds. A line's text is the record after its deadline. The answer for a new hold is the record up to there; an order
-- that exists is answered with its record, and the client compares.
local holdStart = format('h%016d', now + holdFor)

-- refusal returns the answer for a line that gets no new hold.
local function refusal(item, order, quantity, buyer)
  local fields = item.fields
  if fields[order] then return (current(item, order)) end
  if item.shut then return item.shut end
  if item.perBuyer > 0 then
    if buyer == 'b' then return '!anonymous' end
    if (tonumber(fields[buyer] or 0) or item.perBuyer) + quantity > item.perBuyer then return item.overdue and '!again' or '!limit' end
  end
  if item.held + item.sold + quantity > item.quantity then return item.overdue and '!again' or '!soldout' end
end

local function hold(item, order, text, quantity, buyer)
  item.held, item.grows = item.held + quantity, true
  if item.perBuyer > 0 then
    local earlier = item.fields[buyer]
    put(item, buyer, earlier and format('%d', earlier + quantity) or quantity)
  end
  write(item, order, holdStart .. text, 'h')
  join(item, holdFor, order)
  return holdStart
end

local function reserveEach(item, at, count)
  local names, quantities, buyers, limited = {}, {}, {}, item.perBuyer > 0
  for i = 1, count do
    names[i] = ARGV[at + 2 * i - 1]
    quantities[i], buyers[i] = match(ARGV[at + 2 * i], limited and '^ (%d+) (%S+)' or '^ (%d+)')
  end
  for i = 1, limited and count or 0 do names[count + i] = buyers[i] end
  fetch(item, names)
  for i = 1, count do
    local order, quantity, buyer = names[i], quantities[i], buyers[i]
    answer(refusal(item, order, quantity, buyer) or hold(item, order, ARGV[at + 2 * i], quantity, buyer))
  end
end

local function reserveCart(cart, at)
  local refusals, quantities, buyer, refused = {}, {}, nil, false
  for i, item in ipairs(cart) do
    quantities[i], buyer = match(ARGV[at + 2 * i], '^ (%d+) (%S+)')
    fetch(item, {ARGV[at + 1], buyer})
    refusals[i] = refusal(item, ARGV[at + 1], quantities[i], buyer)
    refused = refused or refusals[i]
  end
  for i, item in ipairs(cart) do
    answer(refused and (refusals[i] or '') or hold(item, ARGV[at + 1], ARGV[at + 2 * i], quantities[i], buyer))
  end
end
