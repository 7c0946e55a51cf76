-- The strict window's rule. A value is '1 <total>' followed by ' <time> <before>' for each grant, oldest first, in columns
-- of fixed width. total counts the permits ever granted and before those granted earlier, both modulo WRAP, so that any
-- sum takes one subtraction and any grant is found by bisection.
--
-- A grant in the same slot of time as the newest joins it, and moves it to its own time: permits come back late, never early.
-- The state is the permits in use; how long a denied request must wait; and how long until all permits are back.
local function window(rate, length, slot, permits)
  rate, length, slot, permits = rate + 0, length + 0, slot + 0, permits + 0
  local HEAD, ENTRY, WRAP = 12, 28, 10000000000
  local value, damaged

  local function number(from, width)
    local found = tonumber(sub(value, from, from + width - 1))
    if found and found >= 0 then return found end
    damaged = true
    return 0
  end
  -- Entries are numbered from 0.
  local function timeOf(entry) return number(HEAD + entry * ENTRY + 2, 16) end
  local function before(entry) return number(HEAD + entry * ENTRY + 19, 10) end

  -- earliest returns the first entry from low to high that passes a test which high is known to pass. It is mostly low.
  local function earliest(low, high, passes, limit)
    local middle = low
    while low < high do
      if passes(middle, limit) then high = middle else low = middle + 1 end
      middle = floor((low + high) / 2)
    end
    return low
  end
  local total
  local function inUse(entry) return timeOf(entry) + length > now end
  local function leavesAtMost(entry, limit) return (total - before(entry + 1)) % WRAP <= limit end

  local function start(requests)
    local taken = math.min(requests, floor(rate / permits)) * permits
    if taken > 0 then return nil, nil, nil, format('1 %10d %16d %10d', taken, now, 0), now + length end
  end

  return function(stored, requests)
    if not stored then return start(requests) end
    value, damaged = stored, false
    local last = (#value - HEAD) / ENTRY - 1
    if last < 0 or last % 1 ~= 0 or sub(value, 1, 2) ~= '1 ' then return FOREIGN end
    total = number(3, 10)
    local newest = timeOf(last)
    if damaged then return FOREIGN end
    if newest + length <= now then return start(requests) end

    local first = earliest(0, last, inUse)
    local used = (total - before(first)) % WRAP
    local granted = math.max(math.min(requests, floor((rate - used) / permits)), 0)
    local new, wait, wasIdleAt = nil, 0, newest + length
    if granted > 0 then
      local kept, time, earlier = last + 1, math.max(now, newest), total  -- the log stays sorted if the clock steps back
      if floor(time / slot) == floor(newest / slot) then kept, earlier = last, before(last) end
      total = (total + granted * permits) % WRAP
      new = format('1 %10d', total) .. sub(value, HEAD + first * ENTRY + 1, HEAD + kept * ENTRY) .. format(' %16d %10d', time, earlier)
      value, first, last, newest = new, 0, kept - first, time
    end
    if granted < math.max(requests, 1) and used + (granted + 1) * permits > rate then
      wait = timeOf(earliest(first, last, leavesAtMost, rate - permits)) + length - now
    end
    if damaged then return FOREIGN end
    return used, wait, newest + length - now, new, newest + length, wasIdleAt
  end
end
