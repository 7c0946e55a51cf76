-- Lets one client read and rewrite an item while no step touches it. A claim that lapses after a patch leaves the item
-- stopped, and a possible loss ends it. Running this twice is harmless: each action but take needs the claim, and sets what
-- it set before.
--
-- KEYS  the item
-- ARGV  those of item.lua; the clock that the client has seen; the claim's id; its length; the action; the action's arguments
--         take     true if an absent item is to be begun
--         renew
--         scan     a cursor
--         patch    fields and their values
--         release  leaves the item as take found it
--         open     terms, generation or 0, held, sold, pending
-- Reply the item's report; the status that take found, or empty if the claim is not this client's; for scan, the next cursor
--       and fields with their values.
--#include item.lua
--#include orders.lua
local seen, id, length, action = ARGV[3], ARGV[4], ARGV[5] + 0, ARGV[6]
local item = openItem(KEYS[1], seen)

local free = item.status ~= 'claimed' and item.status ~= 'foreign' and (item.status ~= 'absent' or ARGV[7] == 'true')
if action == 'take' and item.claim ~= id and free then
  if item.status == 'absent' then begin(item, seen, hasStore and '1') end
  item.claim, item.was = id, (item.status == 'live' or item.status == 'unstored') and 'live' or 'stopped'
end
if item.claim ~= id then
  save(item)
  return {report(item), ''}
end

local reply = {'', item.was}
if action == 'scan' then
  local page = call('HSCAN', item.key, ARGV[7], 'COUNT', 250)
  reply[3] = page[1]
  for i, text in ipairs(page[2]) do reply[3 + i] = text end
elseif action == 'patch' then
  for i = 7, #ARGV, 2 do
    local field, value = ARGV[i], ARGV[i + 1]
    item.events = item.events or field == 'events'
    if sub(field, 1, 1) == 'o' then write(item, field, value, sub(value, 1, 1)) else put(item, field, value) end
  end
  item.was, item.grows = 'stopped', #ARGV > 6  -- the levels are out of date until open
elseif action == 'open' then
  readTerms(item, ARGV[7])
  item.generation, item.held, item.sold, item.pending = ARGV[8] ~= '0' and ARGV[8], ARGV[9] + 0, ARGV[10] + 0, ARGV[11]
  put(item, 'terms', item.terms)
  if item.generation then put(item, 'generation', item.generation) end
end

if action == 'open' or action == 'release' and item.was == 'live' then
  reopen(item)
elseif action == 'release' then
  halt(item, 'stopped')
else
  item.status = 'claimed'
  put(item, 'halt', format('%s %d %s', id, now + length, item.was))
end
save(item)
reply[1] = report(item)
return reply
