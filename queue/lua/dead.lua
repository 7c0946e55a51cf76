-- Lists a page of dead letters. It only reads.
--
-- ARGV  where the page starts
-- Reply where the next starts, or nothing; then for each letter: entry, ticket, id, payload, time of death, error
--#include queue.lua
local reply = {''}
if not hasGroup() then return reply end

local bytes = 0
for i, letter in ipairs(pending(DEAD, ARGV[FIRST], int(MOST_JOBS + 1))) do
  local entry = letter[1]
  if i > MOST_JOBS or bytes >= MOST_BYTES then
    reply[1] = entry
    break
  end
  local fields = read(entry)
  if fields then
    local note = call('HGET', state, 'e:' .. entry) or int(now - letter[3] * 1000) .. ' queue: Redis has lost the error'
    local space = find(note, ' ', 1, true)
    for _, text in ipairs({entry, int(letter[4]), fields[2], fields[4] or '', sub(note, 1, space - 1), sub(note, space + 1)}) do
      reply[#reply + 1], bytes = text, bytes + #text
    end
  end
end
return reply
