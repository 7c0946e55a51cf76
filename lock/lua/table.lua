-- One lock table at a time: its header, its tokens, and changes that are gathered and written in one go.
-- Every lock script has ARGV[1], the client's MaxLease, and ARGV[2], the channel name to which a client's id is added.
local readEpoch, inbox = epochReader(ARGV[1]), ARGV[2]

local key, front, cause, opens, sequence, highestToken, headerChanged
local changes  -- field: its new value, or false to delete it
local notices  -- nil, or channel, message, channel, message…
local full     -- Redis is out of memory

-- openTable returns false if the header has another format.
local function openTable(tableKey, header, seen)
  key, changes, notices = tableKey, {}, nil
  front, cause, opens, sequence, highestToken, headerChanged = readEpoch(header, seen + 0)
  if not front then return false end
  -- The clock is the floor that keeps tokens rising when the header is lost.
  if highestToken < now then highestToken = now end
  return true
end

local function commit()
  local set, sets, delete, deletes = {'HSET', key, 'epoch', ''}, 4, nil, 2
  for field, value in pairs(changes) do
    if value then
      set[sets + 1], set[sets + 2], sets = field, value, sets + 2
    else
      delete, deletes = delete or {'HDEL', key}, deletes + 1
      delete[deletes] = field
    end
  end
  if sets == 4 and not delete and not headerChanged then return end

  set[4] = epochHeader(front, sequence + 1, highestToken)
  call(unpack(set))
  sequence = sequence + 1
  if delete then call(unpack(delete)) end
  if notices then
    for i = 1, #notices, 2 do
      if allowed('PUBLISH', notices[i], '') then redis.pcall('PUBLISH', notices[i], notices[i + 1]) end
    end
  end
end

-- evenIfFull runs work, which ends in commit. A full server refuses a script's first write unless that only deletes,
-- and lets the later ones pass. So after a refusal nothing has been written, and work can start over.
local function evenIfFull(work, argument)
  local ok, result = pcall(work, argument)
  if ok then return result end
  if type(result) == 'table' then result = result.err end
  if full or not find(result, '^OOM') then error(redis.error_reply(result), 0) end
  full = true
  call('HDEL', key, '')
  return work(argument)
end
