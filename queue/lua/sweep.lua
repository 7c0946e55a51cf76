-- sweep looks at about count fields of the state, and deletes the ids past their retention and whatever lost jobs and
-- workers have left. A pass over all fields starts a quarter of the retention after the last one ended.
local function sweep(count)
  if now < header.sweep then return end
  local first = call('XRANGE', jobs, '-', '+', 'COUNT', '1')[1]
  local oldest = first and addedAt(first[1]) or math.huge
  local page = call('HSCAN', state, header.cursor, 'COUNT', int(count))
  local fields = page[2]
  for i = 1, #fields, 2 do
    local field, value, stale = fields[i], fields[i + 1], false
    local kind = sub(field, 1, 2)
    if kind == 'i:' and sub(value, TOKEN + 1, TOKEN + 1) == 'f' then
      stale = tonumber(sub(value, TOKEN + 2)) <= now
    elseif kind == 'i:' then
      stale = addedAt(sub(value, TOKEN + 2)) < oldest
    elseif kind == 'e:' then
      stale = addedAt(sub(field, 3)) < oldest
    elseif kind == 'w:' then
      stale = tonumber(value) + retention + 60000000 < now  -- long after a takeover would have come for it
    end
    if stale then call('HDEL', state, field) end
  end
  call('HSET', state, 'cursor', page[1], 'sweep', page[1] == '0' and int(nextSweep()) or '0')
end
