-- Does the steps of any number of callers. Running it twice is harmless: an order is recorded under its id and only ever
-- moves forward, and terms under their revision.
--
-- KEYS  items
-- ARGV  those of item.lua; the length of a hold; for each item the clock that the client has seen there; then runs. A run is a
--       verb, the number of its lines, the places of its items in KEYS, and for each line a field and a text. Its lines are
--       independent if it has one item. Otherwise it is a cart, with a line for each.
-- Reply an answer for each line, where "!" starts a refusal; then the report of each item.
--#include item.lua
--#include orders.lua
local holdFor = ARGV[3]

local reply, answers = {}, 0
local function answer(text)
  answers = answers + 1
  reply[answers] = text
end

--#include reserve.lua
--#include settle.lua
--#include upkeep.lua

local items = {}
for i, key in ipairs(KEYS) do
  items[i] = openItem(key, ARGV[3 + i])
  if items[i].status == 'live' then reclaim(items[i]) end
end

local at = 3 + #KEYS
while at < #ARGV do
  local verb, count, cart, live = ARGV[at + 1], ARGV[at + 2] + 0, {}, true
  for place in gmatch(ARGV[at + 3], '%d+') do
    cart[#cart + 1] = items[place + 0]
    live = live and cart[#cart].status == 'live'
  end
  at = at + 3
  if not live then
    for _ = 1, count do answer('!halted') end
  elseif verb == 'reserve' then
    if #cart > 1 then reserveCart(cart, at) else reserveEach(cart[1], at, count) end
  elseif MOVES[verb] then
    if #cart > 1 then settleCart(verb, cart, at) else settleEach(verb, cart[1], at, count) end
  else
    for i = 1, count do answer(upkeep[verb](cart[1], ARGV[at + 2 * i - 1], ARGV[at + 2 * i])) end
  end
  at = at + 2 * count
end

for _, item in ipairs(items) do
  save(item)
  answer(report(item))
end
return reply
