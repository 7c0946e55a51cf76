-- The GCRA rule. A value is '1 <num> <den> <micros> <parts>': a permit refills in num/den microseconds, and the bucket is
-- full at micros + parts/den. Every time is such a pair of whole numbers, so nothing is rounded.
--
-- head is the value up to micros. cost is what a request adds to the debt, the time until the bucket is full, and slack is
-- the highest debt at which it is granted. The state is the debt. If the key is left at another rate, at which it goes
-- on refilling, the state is instead the debt in whole microseconds, the wait of a denied request, and the time until it is full.
local function gcra(head, den, cost, costParts, slack, slackParts)
  den, cost, costParts, slack, slackParts = den + 0, cost + 0, costParts + 0, slack + 0, slackParts + 0
  local own, layout = '^' .. head .. '([1-9]%d*) (%d+)$', head .. '%d %d'
  local lastDebt, lastParts, lastValue  -- all idle keys get the same value

  -- convert reads what a limiter of another rate has written. It returns the debt for as many permits at this rate, whether
  -- this rate is the faster, and the rest of the state for a key that is left as it is.
  local function convert(value)
    local num, oldDen, full, parts = match(value, '^1 ([1-9]%d*) ([1-9]%d*) ([1-9]%d*) (%d+)$')
    if not num or #full > 16 or parts + 0 >= oldDen + 0 then return nil end
    local ratio = match(head, '^1 (%d+)') / den / (num / oldDen)
    local left = math.max(full - now + parts / oldDen, 0)
    local debt, wait = ceil(left * ratio), math.max(ceil(left - (slack + slackParts / den) / ratio), 1)
    -- A debt at the cap denies, so the cap is never stored.
    if ratio >= 1 then debt = math.min(debt, slack + cost + 1) end
    return debt, ratio < 1, wait, ceil(left)
  end

  return function(value, requests)
    local debt, parts, changed, wasIdleAt, wait, left = 0, 0, false, nil, nil, nil
    if value then
      local full, fullParts = match(value, own)
      if full then
        debt, parts = full - now, fullParts + 0
        wasIdleAt = now + debt + 1
        if #full > 16 or parts >= den then return FOREIGN end
        if debt < 0 then debt, parts = 0, 0 end
      else
        debt, changed, wait, left = convert(value)
        if not debt then return FOREIGN end
        changed = changed and requests > 0  -- even a denial speeds the refill up
      end
    end

    local found, foundParts = (debt > 0 or parts > 0) and debt or nil, parts
    for _ = 1, requests do
      if debt > slack or debt == slack and parts > slackParts then break end
      debt, parts, changed = debt + cost, parts + costParts, true
      if parts >= den then debt, parts = debt + 1, parts - den end
    end
    if not changed then return found, wait or foundParts, left end

    if debt ~= lastDebt or parts ~= lastParts then
      lastDebt, lastParts, lastValue = debt, parts, format(layout, now + debt, parts)
    end
    return found, foundParts, 0, lastValue, now + debt + 1, wasIdleAt
  end
end
