-- The verbs on an item as a whole. Each takes the item, a line's field and its text, and returns the answer.
local upkeep = {}

-- amend takes terms with a higher revision. A restock has a field, which keeps the quantity that comes first in the text.
function upkeep.amend(item, restock, text)
  local added, terms = match(text, '^(%d+) (.+)')
  if item.generation and not hasStore then return '!mismatch' end
  -- The terms that the client read may be from after an earlier step of its batch did this very restock.
  if restock ~= '' and get(item, restock) then return item.fields[restock] end
  if match(terms, '^%d+') + 0 <= match(item.terms, '^%d+') + 0 then return '!outdated' end
  readTerms(item, terms)
  put(item, 'terms', terms)
  if restock ~= '' then put(item, restock, added) end
  return added
end

-- void stops an item if it still has the generation whose sale the store refused.
function upkeep.void(item, _, generation)
  if item.generation == generation then halt(item, 'stopped') end
  return ''
end

-- events returns the first chunks of events, each after a tab, and keeps other clients off them for a MaxLease.
function upkeep.events(item)
  local lane, chunks, size = item.lanes.e, {''}, 0
  if not lane or lane.due > nowText then return '' end
  for number = lane.head + 0, math.min(lane.tail + 0, lane.head + 99) do
    chunks[#chunks + 1] = get(item, chunkField('e', format('%d', number))) or nil
    size = size + #chunks[#chunks]
    if size > 65536 then break end
  end
  lane.due, item.lanesChanged = dueIn('e'), true
  return concat(chunks, '\t')
end

-- delivered drops the chunks of events up to a clock.
function upkeep.delivered(item, _, clock)
  local lane = item.lanes.e
  if lane then
    popThrough(item, 'e', format('%016d', clock + 0), function() return true end)
    lane.due = nowText
  end
  return ''
end

return function(verb, cart, at, count)
  for i = 1, count do reply[answers + i] = upkeep[verb](cart[1], ARGV[at + 2 * i - 1], ARGV[at + 2 * i]) end
end
