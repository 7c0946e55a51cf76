-- Says what becomes of jobs that workers have had, and of dead letters. Running it twice or late is harmless: a verdict counts
-- only while the consumer has the entry under the same ticket, and every verdict ends that.
--
-- ARGV  for each job: the consumer, the entry, the ticket, the verdict, and its detail
--         finish, delete   the job's id
--         retry            the delay
--         bury             the error
--         release, revive  nothing; they give back one attempt, or all
-- Reply one text with, for each job, 1 if the verdict counted or else 0
--#include write.lua
--#include sweep.lua
local count = (#ARGV - FIRST + 1) / 5
if header.resting or not hasGroup() then return {string.rep('0', count)} end
insist()
open()

-- A batch is mostly the oldest jobs of one worker, whose tickets one call can read.
local usual, tickets = ARGV[FIRST], {}
for _, job in ipairs(count > 1 and pending(usual, '-', int(count)) or {}) do tickets[job[1]] = job[4] end

local answers, seen, entries, fields, deleted = {}, {}, {}, {}, {}
for i = 1, count do
  local at = FIRST + 5 * i - 5
  local entry, ticket, verdict, detail = ARGV[at + 1], tonumber(ARGV[at + 2]), ARGV[at + 3], ARGV[at + 4]
  answers[i] = '0'
  if not seen[entry] and ticket == (ARGV[at] == usual and tickets[entry] or ticketOf(entry, ARGV[at])) then
    answers[i], seen[entry] = '1', true
    if ARGV[at] == DEAD then call('HDEL', state, 'e:' .. entry) end
    if verdict == 'finish' or verdict == 'delete' then
      local n = #entries + 1
      entries[n], fields[n], deleted[n] = entry, 'i:' .. detail, verdict == 'delete'
    elseif verdict == 'bury' then
      bury(entry, ticket, detail)
    else
      if verdict == 'retry' then
        park(entry, ticket, now + detail)
      else
        park(entry, ticket + ROUND - (verdict == 'release' and 1 or ticket % ROUND), now)
      end
      hint()
    end
  end
end

if #entries > 0 then
  call('XACK', jobs, GROUP, unpack(entries))
  call('XDEL', jobs, unpack(entries))
  local finished, set, size = 'f' .. int(now + retention), {'until', int(math.max(header.kept, now + retention))}, 2
  for i, record in ipairs(call('HMGET', state, unpack(fields))) do
    if not deleted[i] then
      set[size + 1], set[size + 2], size = fields[i], sub(record or '0000000000000000', 1, TOKEN) .. finished, size + 2
    elseif record and sub(record, TOKEN + 2) == entries[i] then
      call('HDEL', state, fields[i])
    end
  end
  call('HSET', state, unpack(set))
  sweep(3 * #entries)  -- more than it adds, so that the sweep keeps up at any rate
end
return {table.concat(answers)}
