-- The lease on an entry is the field of that name in its shard:
-- <end><id>[w if others wait[<when a load last ended without a value>[u if that was no failure]]].
local leaseEnd = format('%016d', now + args[2])

local function owns(id, lease) return lease and find(lease, id, 17, true) == 17 end

-- wake tells those who wait for a lease that it is over.
local function wake(key, lease)
  if #lease > 40 and allowed('PUBLISH', args[3], '') then redis.pcall('PUBLISH', args[3], 'w' .. key) end
end

-- tick returns a clock above any that the shard has had. The caller stores it, after headerStart.
local function tick()
  return clock < nowText and nowText or format('%016d', clock + 1)
end
