-- Replies with the reports in the hash KEYS[1] that have not ended. It only reads.
--#include observe.lua
local fields, reports = call('HGETALL', KEYS[1]), {}
for i = 2, #fields, 2 do
  if (tonumber(sub(fields[i], 1, 16)) or 0) > now then reports[#reports + 1] = sub(fields[i], 17) end
end
return reports
