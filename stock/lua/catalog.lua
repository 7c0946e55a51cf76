-- Keeps the list of items, which tells one that Redis has lost from one that was removed or never made. An entry is "live",
-- "stored", or the item's clock at its removal. A retired item, which went with its retention, also leaves its terms there, so
-- that a repeated Create does not refill it. Running this twice is harmless: an item that exists is never made again.
--
-- KEYS  the catalog; items
-- ARGV  those of item.lua; the clock that the client has seen in the catalog; the lock table in its slot; the action; then
--         survey  a cursor
--         vouch   for each item the clock that the client has seen there, an empty text, and 1 if it saw a store or else nothing
--         create  the same, but with its terms and, if it has a store, its generation
--         remove  as for vouch, with the id of the client's claim as the text; so too retire
-- Reply the catalog's clock; now; when a new item may be made; then for survey the next cursor and the live items, or else the
--       report of each item. A retired one is absent, with terms.
--#include item.lua
--#include epoch.lua
--#include declared.lua
local catalog, seen, lockTable, action = KEYS[1], ARGV[3], ARGV[4], ARGV[5]
local REMOVAL, DAY = '^(%d+) ?(.*)', 24 * 3600 * 1000000

local header = call('HGET', catalog, 'epoch')
local epoch = readEpoch(catalog, header, seen, maxLease)
if not epoch then return redis.error_reply('FORMAT ' .. catalog .. ' was written by a newer release') end
honourFresh(epoch, header, lockTable)
local paused = epoch.opens > now

local reply, entries = {'', '', ''}, {}

local function survey(cursor)
  local page = call('HSCAN', catalog, cursor, 'MATCH', 'i*', 'COUNT', 100)
  reply[4] = page[1]
  for i = 1, #page[2], 2 do
    local field, removed, terms = page[2][i], match(page[2][i + 1], REMOVAL)
    if not removed then
      reply[#reply + 1] = sub(field, 2)
    elseif removed + (terms == '' and 7 or 365) * DAY < now then
      call('HDEL', catalog, field)
    end
  end
end

local function visit(key, itemSeen, text, generation)
  local item, field = openItem(key, itemSeen), 'i' .. sub(key, #catalog + 2)
  local entry = call('HGET', catalog, field)
  local wanted, removed, terms = entry, match(entry or '', REMOVAL)
  -- A rebuild that began just as the item was retired makes a hash with no terms, which must not hide that.
  local retired = terms and terms ~= '' and not item.terms
  if (action == 'remove' or action == 'retire') and item.claim == text then
    call('UNLINK', key)
    terms = action == 'retire' and item.terms or retired and terms
    wanted = format('%d', math.max(item.clock, now)) .. (terms and ' ' .. terms or '')
    item = openItem(key, 0)
  elseif item.status == 'absent' then
    local lost = entry and not removed or itemSeen + 0 > (tonumber(removed or '') or 0)
    if retired and not lost then
      if action == 'remove' then wanted = removed else item.terms = terms end
    -- A store knows by itself whether an item is new. Without one, a pause gives clients time to vouch for lost items.
    elseif action == 'create' and (hasStore and (removed or not entry) or not lost and not paused) then
      begin(item, 0, hasStore and generation)
      readTerms(item, text)
      put(item, 'terms', text)
      item.status = 'live'
    elseif lost and (not hasStore or entry == 'live') then
      begin(item, itemSeen, (entry == 'stored' or generation ~= '') and '1')
      retired = false
      halt(item, 'stopped')
    end
  end
  if item.clock and not retired then wanted = item.generation and 'stored' or 'live' end
  save(item)
  if wanted ~= entry then
    entries[#entries + 1] = field
    entries[#entries + 1] = wanted
  end
  return report(item)
end

if action == 'survey' then survey(ARGV[6]) end
for i = 2, #KEYS do reply[i + 2] = visit(KEYS[i], ARGV[3 * i], ARGV[3 * i + 1], ARGV[3 * i + 2]) end

if #entries > 0 or epoch.history and (header or paused) then
  epoch.clock = math.max(epoch.clock + 1, now)
  call('HDEL', catalog, '')  -- so that a full server takes the rest
  call('HSET', catalog, 'epoch', epochHeader(epoch), unpack(entries))
  if epoch.history then call('HSET', catalog, 'epoch:history', epoch.history) end
end
reply[1], reply[2], reply[3] = format('%d', epoch.clock), format('%d', now), format('%d', epoch.opens)
return reply
