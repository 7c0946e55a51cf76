-- The start of a script that works on one table, KEYS[1]. ARGV[3] is the sequence that the client has seen.
--#include table.lua
--#include queue.lua

local function open()
  local header = redis.pcall('HGET', KEYS[1], 'epoch')
  if type(header) == 'table' and not find(header.err, '^WRONGTYPE') then error(header.err, 0) end
  if type(header) == 'table' or not openTable(KEYS[1], header, ARGV[3]) then error('FOREIGN ' .. KEYS[1], 0) end
end
