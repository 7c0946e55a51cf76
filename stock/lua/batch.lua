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

-- Each file returns what does a run. Making their functions takes time, so only those that are needed are loaded.
local runners = {}
local function runnerOf(verb)
  if verb == 'reserve' then
    --#include reserve.lua
  elseif verb == 'amend' or verb == 'void' or verb == 'events' or verb == 'delivered' then
    --#include upkeep.lua
  else
    --#include settle.lua
  end
end

local items = {}
for i = 1, #KEYS do
  items[i] = openItem(KEYS[i], ARGV[3 + i])
  if items[i].status == 'live' then reclaim(items[i]) end
end

local at = 3 + #KEYS
while at < #ARGV do
  local verb, count, places = ARGV[at + 1], ARGV[at + 2] + 0, ARGV[at + 3]
  local cart, live = {items[tonumber(places) or 0]}, true
  if #cart == 0 then
    for place in gmatch(places, '%d+') do cart[#cart + 1] = items[place + 0] end
  end
  for i = 1, #cart do
    live = live and (cart[i].status == 'live' or cart[i].status == 'stopped' and (verb == 'events' or verb == 'delivered'))
  end
  if live then
    runners[verb] = runners[verb] or runnerOf(verb)
    runners[verb](verb, cart, at + 3, count)
  else
    for i = 1, count do reply[answers + i] = '!halted' end
  end
  at, answers = at + 3 + 2 * count, answers + count
end

for i = 1, #items do
  save(items[i])
  reply[answers + i] = report(items[i])
end
return reply
