-- Adds jobs. Running it twice is harmless, and gives the same reply: an id's record has the token of the call that added it.
--
-- ARGV  for each job: its id, its payload, and a token followed by the delay, if any
-- Reply one text with, for each job, 1 for added or 0 for a duplicate
--#include write.lua
open()

-- blocks tells whether a record makes its id a duplicate. That of a job which has been lost does not.
local function blocks(record, id)
  local detail = sub(record, TOKEN + 2)
  if sub(record, TOKEN + 1, TOKEN + 1) == 'f' then return tonumber(detail) > now end
  local fields = read(detail)
  return fields and fields[2] == id
end

local fields = {}
for i = 1, (#ARGV - FIRST + 1) / 3 do fields[i] = 'i:' .. ARGV[FIRST + 3 * i - 3] end
local records = call('HMGET', state, unpack(fields))

local answers, added, set, size, largest, large = {}, {}, {}, 0, header.largest, nil
for i, field in ipairs(fields) do
  local at = FIRST + 3 * i - 3
  local id, payload, token, record = ARGV[at], ARGV[at + 1], ARGV[at + 2], records[i]
  if added[field] then
    answers[i] = '0'
  elseif record and sub(record, 1, TOKEN) == sub(token, 1, TOKEN) then
    answers[i] = '1'
  elseif record and blocks(record, id) then
    answers[i] = '0'
  else
    local entry
    if #token > TOKEN then
      local start = int(now + sub(token, TOKEN + 1))
      entry, token = call('XADD', jobs, '*', 'id', id, 'payload', payload, 'due', start), sub(token, 1, TOKEN)
      call('ZADD', due, start, entry)
    else
      entry = call('XADD', jobs, '*', 'id', id, 'payload', payload)
    end
    if #payload > MOST_BYTES / MOST_JOBS then largest, large = math.max(largest, #payload), entry end
    answers[i], added[field], set[size + 1], set[size + 2], size = '1', true, field, token .. 'u' .. entry, size + 2
  end
end

if size > 0 then
  if large then call('HSET', state, 'largest', int(largest), 'large', large) end
  call('HSET', state, unpack(set))
  hint()
end
return {table.concat(answers)}
