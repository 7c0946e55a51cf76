-- Lists a page of dead letters. It only reads.
--
-- ARGV  where the page starts
-- Reply where the next starts, or nothing; then for each letter: entry, ticket, id, payload, time of death, error
--#include queue.lua
local reply = {''}
if not hasGroup() then return reply end

local letters = pending(DEAD, ARGV[FIRST], int(readable()))
if #letters == readable() then reply[1] = after(letters[#letters][1]) end
for _, letter in ipairs(letters) do
  local entry, fields = letter[1], read(letter[1])
  if fields then
    local note = call('HGET', state, 'e:' .. entry) or int(now - letter[3] * 1000) .. ' queue: Redis has lost the error'
    local space = find(note, ' ', 1, true)
    for _, text in ipairs({entry, int(letter[4]), fields[2], fields[4] or '', sub(note, 1, space - 1), sub(note, space + 1)}) do
      reply[#reply + 1] = text
    end
  end
end
return reply
