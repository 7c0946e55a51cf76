-- One lock table at a time: its epoch, its tokens, and changes that are gathered and written in one go.
-- The epoch's clock is also the highest token, so the server's time keeps tokens rising when the header is lost.
--#include epoch.lua
local maxLease, inbox = ARGV[1] + 0, ARGV[2]  -- a client's channel is inbox and its id

local key, epoch
local paused
local locks    -- field: the lock that was parsed from it
local changes  -- field: its new value, or false to delete it, or a record for render to turn into either
local render
local notices  -- nil, or channel, message, channel, message…

-- openTable returns false if the header has another format.
local function openTable(tableKey, header, seen, thorough)
  key, epoch, locks, changes, notices = tableKey, readEpoch(tableKey, header, seen, maxLease, thorough), {}, {}, nil
  paused = epoch and epoch.opens > now
  return epoch ~= nil
end

local function commit()
  if not next(changes) and not epoch.history then return end
  epoch.clock = math.max(epoch.clock + 1, now)
  changes['epoch:history'] = epoch.history

  local set, sets, delete = {'HSET', key, 'epoch', epochHeader(epoch), false, false, false, false}, 4, nil
  for field, value in pairs(changes) do
    if type(value) == 'table' then value = render(value) end
    if value then
      set[sets + 1], set[sets + 2], sets = field, value, sets + 2
    else
      delete = delete or {}
      delete[#delete + 1] = field
    end
  end
  call(unpack(set, 1, sets))
  if delete then call('HDEL', key, unpack(delete)) end

  for i = 1, notices and #notices or 0, 2 do
    if allowed('PUBLISH', notices[i], '') then redis.pcall('PUBLISH', notices[i], notices[i + 1]) end
  end
end
