-- The start of every script. Times are microseconds on the server's clock; they fit a Lua number exactly, but only
-- '%d' prints them so.
local call, find, format, match, sub = redis.call, string.find, string.format, string.match, string.sub

-- Only servers before Redis 7, and the embedded one, have no ACL check.
if not redis.acl_check_cmd then
  local version = match(call('INFO', 'server'), 'redis_version:([%d.]+)')
  if tonumber(match(version, '%d+')) < 7 then
    return redis.error_reply('TOOOLD ' .. version)
  end
end

-- allowed asks before a script tries, because each denied call adds an entry to ACL LOG.
local function allowed(...)
  if not redis.acl_check_cmd then return true end
  local exists, permitted = pcall(redis.acl_check_cmd, ...)
  return exists and permitted
end

local now, replication, replid, calm  -- set by observe.lua
