-- Tells the members what has been invalidated, and lists them. Running it twice only makes them drop the same things again.
--
-- ARGV  after those of roster.lua: the cache's channel; the sender's id, then 's' if it is subscribed or 'p' if it
--       polls; the changes, or '' only to list the members
-- Reply that of roster.lua, then each live member's id and field
--#include roster.lua
local channel, sender, changes = ARGV[4], ARGV[5], ARGV[6]

local previous = sequence
if changes ~= '' then advance() end
local reply, fields = commit(), call('HGETALL', roster)
if changes ~= '' and allowed('PUBLISH', channel, '') then
  redis.pcall('PUBLISH', channel, 'i' .. born .. previous .. sequence .. sender .. changes)
end

for i = 1, #fields, 2 do
  if sub(fields[i], 1, 3) == '{m}' then
    if sub(fields[i + 1], 1, 16) > reply[1] then
      reply[#reply + 1], reply[#reply + 2] = sub(fields[i], 4), fields[i + 1]
    else
      call('HDEL', roster, fields[i])
    end
  end
end
return reply
