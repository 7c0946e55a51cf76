-- Invalidates entries, and revokes the leases of loads that may have read the old value. Running it twice can cost a load,
-- but does no harm.
--
-- DELETE  has no argument
-- REVOKE  only revokes; its key is the shard's hash, and its argument the entry's key
-- SEIZE   is DELETE that takes the lease for a Set: <id>[<version>]. Its verdict is 'l', or '' if the version is not newer.
--         The ids of one Set's tries differ in the last two characters.
-- TAGS    has the shard's hash as its key, and the argument <hash of a tag>…
-- CLEAR   has the shard's hash as its key
--#include shard.lua
--#include lease.lua
--#include generation.lua
--#include tags.lua
--#include sweep.lua
local DELETE, REVOKE, SEIZE, TAGS = 11, 12, 13, 14

call('HDEL', keys[1], '')  -- a full server lets a script write once it has deleted

local function nextArgument()
  taken = taken + 1
  return args[taken]
end

local function revoke(key, lease)
  if not lease then return end
  call('HDEL', shard, key)
  wake(key, lease)
end

-- isNewest records a version unless a higher one is known. The field {v}<key> is <end><version>, and outlasts invalidations.
local function isNewest(key, version, again)
  local known, keepUntil = call('HGET', shard, '{v}' .. key), format('%016d', now + TAG_MEMORY)
  if known and sub(known, 1, 16) > nowText then
    if sub(known, 17) >= version then return again end
    keepUntil = math.max(sub(known, 1, 16), keepUntil)
  end
  if call('HSET', shard, '{v}' .. key, format('%016d', keepUntil) .. version) == 1 then sweep(shard, 2) end
  return true
end

local function seize(key, terms)
  local id, lease = sub(terms, 1, 24), call('HGET', shard, key)
  if #terms > 24 and not isNewest(key, sub(terms, 25), owns(sub(id, 1, 22), lease)) then return '' end
  call('UNLINK', key)
  call('HSET', shard, key, leaseEnd .. id .. sub(lease or '', 41))
  return 'l'
end

return eachShard(function(first, count, leases)
  clock = tick()  -- so that a client who has seen it can tell when this is lost
  call('HSET', shard, 'epoch', headerStart .. clock)
  for i = 1, count do
    local kind, key, verdict = program[first + i], keys[first + i], ''
    if kind == DELETE then
      call('UNLINK', key)
      revoke(key, leases[i + 2])
    elseif kind == REVOKE then
      key = nextArgument()
      revoke(key, call('HGET', shard, key))
    elseif kind == SEIZE then
      verdict = seize(key, nextArgument())
    elseif kind == TAGS then
      local tags, record, set = nextArgument(), format('%016d', clock + TAG_MEMORY) .. clock, {}
      for at = 1, #tags, 16 do set[#set + 1], set[#set + 2] = '{t}' .. sub(tags, at, at + 15), record end
      call('HSET', shard, unpack(set))
      sweep(shard, #tags / 8)
    else
      startGeneration(call('HGET', shard, 'epoch:history') or '')
    end
    reply[replied + i] = verdict
  end
end)
