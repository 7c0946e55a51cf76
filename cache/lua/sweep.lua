-- sweep looks at that many fields of a hash, and deletes those that have ended. A field that can end has a brace in its
-- name, and a value that starts with the time.
local function sweep(key, count)
  local sample = call('HRANDFIELD', key, count, 'WITHVALUES')
  for i = 1, #sample, 2 do
    if find(sample[i], '{', 1, true) and (tonumber(sub(sample[i + 1], 1, 16)) or 0) < now then call('HDEL', key, sample[i]) end
  end
end
