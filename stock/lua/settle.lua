-- Moves orders on. A line's text is the items of its cart, or empty. The answer is the order's record afterwards, or empty if there is none.
local MOVES = {
  look = {},
  confirm = {h = hasStore and 'p' or 's'},
  cancel = {h = 'c'},
  refund = {s = hasStore and 'u' or 'r'},
  sold = {p = 's'},  -- the store has committed
  refunded = {u = 'r'},
  lapse = {h = 'x', p = 'x'},
}

local function cartOf(record) return match(record, '^%S+ %S+ %S+ (.+)') or '' end

local function settle(verb, item, order, cart)
  if item.generation and not hasStore and (verb == 'confirm' or verb == 'refund') then return '!mismatch' end
  local record, state = current(item, order)
  if not record and verb == 'cancel' then
    put(item, order, 'c0000000000000000 0 b')  -- so that a reserve which was overtaken takes nothing
    item.grows = true
    return item.fields[order]
  end
  local to = record and MOVES[verb][state]
  -- A held line moves only with its cart. A client that did not know of the cart learns of it from the answer.
  if to and (not HELD[state] or verb == 'sold' or cartOf(record) == cart) then return move(item, order, record, to) end
  return record or ''
end

local function settleEach(verb, item, at, count)
  local orders = {}
  for i = 1, count do orders[i] = ARGV[at + 2 * i - 1] end
  fetch(item, orders)
  for i = 1, count do reply[answers + i] = settle(verb, item, orders[i], ARGV[at + 2 * i]) end
end

-- settleCart confirms or cancels all lines or none. Lines differ in their state only after one item has been rebuilt: then a
-- sold line proves that the store has them all, and a dead one that it never will.
local function settleCart(verb, cart, at)
  local order, items = ARGV[at + 1], ARGV[at + 2]
  local confirming, sold, dead
  for _, item in ipairs(cart) do
    local record, state = current(item, order)
    if state == 's' or state == 'u' or state == 'r' then
      sold = true
    elseif HELD[state or ''] and cartOf(record) == items then
      confirming = confirming or state == 'p'
    else
      dead = true
    end
  end
  if verb == 'confirm' and dead and not sold then verb = 'lapse' end
  if verb == 'cancel' and (sold or confirming) then verb = 'look' end
  for i, item in ipairs(cart) do reply[answers + i] = settle(verb, item, order, items) end
end

return function(verb, cart, at, count)
  if #cart > 1 then settleCart(verb, cart, at) else settleEach(verb, cart[1], at, count) end
end
