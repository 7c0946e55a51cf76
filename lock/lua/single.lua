-- The start of a script that works on one table, KEYS[1]. ARGV[3] is the clock that the client has seen there.
--#include observe.lua
--#include queue.lua

local header = redis.pcall('HGET', KEYS[1], 'epoch')
if type(header) == 'table' and not find(header.err, '^WRONGTYPE') then return header end
if type(header) == 'table' or not openTable(KEYS[1], header, ARGV[3], true) then
  return redis.error_reply('FOREIGN table')
end

-- A full server lets a script write once it has deleted, even nothing.
local function commitEvenIfFull()
  if next(changes) or epoch.history then call('HDEL', key, '') end
  commit()
end
