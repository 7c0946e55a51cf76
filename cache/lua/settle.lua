-- Renews and ends leases. Each operation names its lease, and does nothing once that is gone, so running it twice is harmless.
--
-- Arguments: the id; for STORE also the entry and when Redis may drop it, in ms; for STORE_VERSION also the version.
-- The verdict is 'y' if the lease still stood, 'x' if it did but Redis is full, and '' if it, or a tag, was invalidated.
--#include shard.lua
--#include tags.lua
--#include sweep.lua
local STORE, STORE_VERSION, RENEW, FAIL = 5, 6, 7, 9
local NOBODY = '------------------------'
local drop, full = {0, 0}, false

-- store returns the verdict, and how many lasting fields it may have added.
local function store(key, entry, keepUntil, version)
  local tags = byte(entry, 52) == 48 and 0 or not full and tagsStand(entry, format('%016d', keepUntil * 1000))
  if not tags then return '', 0 end
  -- A full server refuses a script's first write, but would let the others pass once a lease has been deleted.
  full = full or redis.pcall('SET', key, entry, 'PXAT', keepUntil).err ~= nil
  if full then return 'x', 0 end
  if not version then return 'y', tags end
  call('HSET', shard, '{v}' .. key, format('%016d', keepUntil * 1000) .. version)
  return 'y', tags + 1
end

return eachShard(function(first, count, leases)
  local drops, added = 0, 0
  for i = 1, count do
    local kind, key, lease, verdict = byte(program, first + i), keys[first + i], leases[i + 2], ''
    local id, entry, keepUntil, version = nextArgument(), nil, nil, nil
    if kind <= STORE_VERSION then entry, keepUntil = nextArgument(), nextArgument() end
    if kind == STORE_VERSION then version = nextArgument() end

    if owns(id, lease) then
      verdict = 'y'
      if kind == RENEW then
        redis.pcall('HSET', shard, key, leaseEnd .. sub(lease, 17))
      elseif kind == FAIL and #lease > 40 then
        redis.pcall('HSET', shard, key, leaseEnd .. NOBODY .. 'w' .. nowText)
      else
        drop[drops + 1], drops = key, drops + 1
      end
      if entry then
        local fields
        verdict, fields = store(key, entry, keepUntil, version)
        added = added + fields
      end
      if kind ~= RENEW then wake(key, lease) end
    end
    reply[replied + i] = verdict
  end

  if drops > 0 then call('HDEL', shard, unpack(drop, 1, drops)) end
  if added > 0 then sweep(shard, 2 * math.min(added, 100)) end  -- faster than fields are added, so most are live
end)
