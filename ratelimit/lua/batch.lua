-- Decides on any number of keys. Running it twice would charge twice, so a call that may have run is never sent again.
--
-- KEYS  the keys of each part in turn; a part has none twice
-- ARGV  nine for each part: 'take', 'peek' or 'reset'; a byte for each of its keys, the number of requests for it;
--       'gcra' or 'window'; and six for that rule
-- Reply four numbers for each key that is not idle: its place in KEYS, and the state that the rule found. A state that
--       starts with -1 says that the key holds something else, and was left alone.
--
-- A rule is a function of a key's value, or false, and a number of requests, of which it grants as many as fit. It returns
-- the three numbers of the state, or nils for an idle key. If the key changes, there follow the new value, the time from
-- which that is as good as none, and perhaps the same for the old value.
local byte, ceil, floor = string.byte, math.ceil, math.floor
local FOREIGN = -1
--#include clock.lua
--#include gcra.lua
--#include window.lua

local try, seconds = redis.pcall, {}

-- store returns false if the key has another type. Expiry goes by whole seconds, so that it often stays as it is, and the keys
-- of a batch share its text. GET also spares Lua the table that stands for the reply OK.
local function store(key, value, idleAt, wasIdleAt)
  local second, old = ceil(idleAt / 1000000), nil
  if wasIdleAt and wasIdleAt > (second - 1) * 1000000 and wasIdleAt <= second * 1000000 then
    old = try('SET', key, value, 'KEEPTTL', 'GET')
  else
    seconds[second] = seconds[second] or format('%d', second)
    old = try('SET', key, value, 'EXAT', seconds[second], 'GET')
  end
  if not old or type(old) == 'string' then return true end
  if not find(old.err, 'WRONGTYPE', 1, true) then error(old) end
  return false
end

local reply, size, resets, place = {}, 0, {}, 0

for at = 1, #ARGV, 9 do
  local operation, counts = ARGV[at], ARGV[at + 1]
  local rule = (ARGV[at + 2] == 'gcra' and gcra or window)(unpack(ARGV, at + 3, at + 8))
  local taking, values = operation == 'take', call('MGET', unpack(KEYS, place + 1, place + #counts))
  for i = 1, #counts do
    place = place + 1
    local key, old = KEYS[place], values[i]
    local a, b, c, new, idleAt, wasIdleAt = rule(old, taking and byte(counts, i) or 0)

    -- MGET takes a key of another type for absent, but SET's GET and EXISTS do not.
    if new then
      if not store(key, new, idleAt, wasIdleAt) then a = FOREIGN end
    elseif not old and call('EXISTS', key) == 1 then
      a = FOREIGN
    elseif operation == 'reset' and old and a ~= FOREIGN then
      resets[#resets + 1] = key
    end

    if a then
      reply[size + 1], reply[size + 2], reply[size + 3], reply[size + 4] = place, a, b or 0, c or 0
      size = size + 4
    end
  end
end

-- Last, because a script may not touch a missing key while its slot migrates, and so that a full server refuses the first SET.
if #resets > 0 then call('UNLINK', unpack(resets)) end
return reply
