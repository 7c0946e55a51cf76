-- Answers each key with its entry, or else leases it to the caller for a load. A claim that is sent again names its earlier
-- id, and so finds its own lease.
--
-- RECLAIM has the argument <when the load began of an entry that the caller has no use for><since when it waits>[<id>].
-- The verdict is an entry, or: '' none (PEEK), 'l' leased, 'b' another holds the lease, 'f' the load waited for has failed,
-- 'u' its value could not be stored, 'x' Redis is full.
--#include shard.lua
--#include lease.lua
--#include tags.lua
--#include sweep.lua
local PEEK, RECLAIM = 2, 4
local entries, ticket = call('MGET', unpack(keys)), leaseEnd .. args[4]
local set = {0, 0, 0, 0, 0, 0, 0, 0}  -- one shard's fields and leases

return eachShard(function(first, count, leases)
  local sets = 0
  for i = 1, count do
    local kind, entry, lease, verdict, record = program[first + i], entries[first + i], leases[i + 2], 'l', nil
    local terms = kind == RECLAIM and args[taken + 1]
    if terms then taken = taken + 1 end

    if entry and #entry >= 52 and sub(entry, 1, 17) == '1' .. generation and not (terms and sub(entry, 18, 33) == sub(terms, 1, 16))
      and tagsStand(entry) then
      verdict = entry
    elseif kind == PEEK then
      verdict = ''
    elseif not lease then
      record = ticket
    elseif terms and #lease > 41 and sub(lease, 42, 57) >= sub(terms, 17, 32) then
      verdict = #lease > 57 and 'u' or 'f'
    elseif sub(lease, 1, 16) <= nowText or sub(lease, 17, 17) == '-' or terms and #terms > 32 and owns(sub(terms, 33), lease) then
      record = ticket .. sub(lease, 41)
    else
      verdict, record = 'b', #lease == 40 and lease .. 'w'
    end

    reply[replied + i] = verdict
    if record then set[sets + 1], set[sets + 2], sets = keys[first + i], record, sets + 2 end
  end

  if sets > 0 then
    local began = tick()
    if type(redis.pcall('HSET', shard, 'epoch', headerStart .. began, unpack(set, 1, sets))) == 'number' then
      clock = began
      if now % 64 == 0 then sweep(shard, 32) end  -- for the leases of dead processes
    else
      for i = replied + 1, replied + count do
        if reply[i] == 'l' then reply[i] = 'x' end
      end
    end
  end
end)
