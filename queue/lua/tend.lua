-- The upkeep that workers do by turns.
--#include sweep.lua
--#include rest.lua
local TEND_EVERY = 500000

-- takeOver takes jobs from the workers whose lease has run out, and returns whether it may have left some.
local function takeOver(lease, maxAttempts)
  local room = MOST_JOBS
  for _, listed in ipairs(call('XINFO', 'CONSUMERS', jobs, GROUP)) do
    local consumer = listed[2]
    if consumer ~= PARKED and consumer ~= SUSPECT and consumer ~= DEAD then
      local deadline = call('HGET', state, 'w:' .. consumer)
      if not deadline then
        -- The state may have been lost under a live worker, so it gets a lease in which to show itself: its own, which
        -- ends its name, since that is how long it trusts its jobs.
        call('HSET', state, 'w:' .. consumer, int(now + (match(consumer, ':(%d+)$') or lease)))
      elseif tonumber(deadline) <= now then
        for _, job in ipairs(pending(consumer, '-', int(room))) do
          local entry, ticket = job[1], job[4]
          local left = maxAttempts - ticket % ROUND
          if left <= 0 then
            bury(entry, ticket, 'queue: the worker died or lost touch with Redis during the last attempt')
          elseif left == 1 then
            give(entry, SUSPECT, ticket)
          else
            park(entry, ticket, now)
          end
          room = room - 1
          hint()
        end
        if room > 0 then dismiss(consumer) end
        room = room - 1
        if room <= 0 then return true end
      end
    end
  end
  return false
end

-- mend puts parked jobs back into a due set that may have been lost, and returns whether there are more.
local function mend()
  if not header.mend then return false end
  local parked = pending(PARKED, header.mend, int(MOST_JOBS))
  for _, job in ipairs(parked) do call('ZADD', due, 'NX', int(now), job[1]) end
  if #parked < MOST_JOBS then
    call('HDEL', state, 'mend')
    return false
  end
  call('HSET', state, 'mend', after(parked[#parked][1]))
  return true
end

-- tend returns whether it should run again at once.
local function tend(lease, maxAttempts)
  local more = mend()
  if now < header.tend then return more end
  if rest() then return false end
  sweep(4 * MOST_JOBS)
  if takeOver(lease, maxAttempts) then return true end
  call('HSET', state, 'tend', int(now + TEND_EVERY))
  return more
end
