-- The field {t}<hash of a tag> is <end><floor>: an entry with the tag counts only if its load began above the floor. The
-- field lasts as long as those entries, and for TAG_MEMORY after an invalidation; without one, the floor is that long ago.
local TAG_MEMORY = 60000000

-- tagsStand reports whether no tag of an entry has been invalidated since its load began. With keepUntil, it also makes
-- their fields last until then, and returns how many they are.
local function tagsStand(entry, keepUntil)
  local began, count = sub(entry, 18, 33), byte(entry, 52) - 48
  for at = 53, 52 + 16 * count, 16 do
    local field = '{t}' .. sub(entry, at, at + 15)
    local record = call('HGET', shard, field) or format('%016d%016d', 0, now - TAG_MEMORY)
    if began <= sub(record, 17) then return false end
    if keepUntil and sub(record, 1, 16) < keepUntil and type(redis.pcall('HSET', shard, field, keepUntil .. sub(record, 17))) == 'table' then
      return false
    end
  end
  return count
end
