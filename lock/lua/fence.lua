-- Runs a command on a user's key, unless the key's fence has seen a higher token, and then raises the fence. Running it
-- twice runs the command twice, so the client repeats only reads.
--
-- KEYS  the user's key, its fence
-- ARGV  token, retention in ms, command, its arguments after the key
-- Reply 'stale' and the fence's token; or 'done', or 'rounded' if an integer was too large for Lua, and the command's reply
--
-- A token has 19 digits and stays text, because Lua's numbers are exact only up to 2^53.
local key, fence = KEYS[1], KEYS[2]
local token, retention, command = ARGV[1], ARGV[2], ARGV[3]

-- A script that fails keeps its writes, so a refusal must come before the command.
if not (allowed('HSET', fence, 'fence', '') and allowed('PEXPIRE', fence, retention)) then
  return redis.error_reply('NOPERM a fence needs HSET and PEXPIRE')
end

local stored = redis.pcall('HGET', fence, 'fence')
if type(stored) == 'table' and not find(stored.err, '^WRONGTYPE') then return stored end
if stored then
  local highest = type(stored) == 'string' and #stored == 21 and match(stored, '^1 (%d+)$')
  if not highest then return redis.error_reply('FOREIGN fence') end
  if token < highest then return {'stale', highest} end
end

-- The command goes first: if it fails nothing has changed, and a full server lets a script that has deleted write on.
local result = redis.pcall(command, key, unpack(ARGV, 4))
if type(result) == 'table' and result.err then return result end
call('HSET', fence, 'fence', '1 ' .. token)
call('PEXPIRE', fence, retention, stored and 'GT' or 'NX')

local reply = {'done'}

local function add(value)
  if type(value) == 'number' then
    if math.abs(value) >= 2 ^ 53 then reply[1] = 'rounded' end
    reply[#reply + 1] = format('%d', value)
  elseif type(value) ~= 'table' then
    reply[#reply + 1] = value or ''
  elseif value.ok then
    reply[#reply + 1] = value.ok
  else
    for _, element in ipairs(value) do add(element) end
  end
end

if result then add(result) end
return reply
