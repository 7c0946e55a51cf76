-- Renews and ends leases. Each operation names its lease, and does nothing once that is gone, so running it twice is harmless.
--
-- Arguments: the id; for STORE also the entry and when Redis may drop it, in ms; for STORE_VERSION also the version.
-- FAIL, and WAIVE for a value that cannot be stored, end a lease as RELEASE does, and leave word for those who wait.
-- The verdict is 'y' if the lease still stood, 'x' if it did but Redis is full, and '' if it, or a tag, was invalidated.
--#include shard.lua
--#include lease.lua
--#include tags.lua
--#include sweep.lua
local STORE_VERSION, RENEW, FAIL, WAIVE = 6, 7, 9, 10
local NOBODY = '------------------------'
local try, drop, full = redis.pcall, {0, 0, 0, 0}, false

return eachShard(function(first, count, leases)
  local drops, added = 0, 0  -- added counts the lasting fields that may be new
  for i = 1, count do
    local kind, key, lease, verdict = program[first + i], keys[first + i], leases[i + 2], 'y'
    local id, entry, keepUntil, version = args[taken + 1], args[taken + 2], args[taken + 3], args[taken + 4]
    taken = taken + (kind < STORE_VERSION and 3 or kind == STORE_VERSION and 4 or 1)

    if not lease or find(lease, id, 17, true) ~= 17 then
      verdict = ''
    elseif kind == RENEW then
      try('HSET', shard, key, leaseEnd .. sub(lease, 17))
    else
      if kind <= STORE_VERSION then
        local tags = byte(entry, 52) == 48 and 0 or not full and tagsStand(entry, format('%016d', keepUntil * 1000))
        -- A full server refuses a script's first write, but would let the others pass once a lease has been deleted.
        full = full or tags and try('SET', key, entry, 'PXAT', keepUntil).err
        if not tags or full then
          verdict = tags and 'x' or ''
        elseif kind == STORE_VERSION then
          added = added + tags + call('HSET', shard, '{v}' .. key, format('%016d', keepUntil * 1000) .. version)
        else
          added = added + tags
        end
      end
      if kind >= FAIL and #lease > 40 then
        try('HSET', shard, key, leaseEnd .. NOBODY .. 'w' .. nowText .. (kind == WAIVE and 'u' or ''))
      else
        drop[drops + 1], drops = key, drops + 1
      end
      if #lease > 40 then wake(key, lease) end
    end
    reply[replied + i] = verdict
  end

  if drops > 0 then call('HDEL', shard, unpack(drop, 1, drops)) end
  if added > 0 then sweep(shard, 2 * math.min(added, 100)) end  -- faster than fields are added, so most are live
end)
