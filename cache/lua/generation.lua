-- The close look at a shard's header. It is included where it is needed, as making functions costs a script time.
--#include epoch.lua

-- startGeneration voids every entry and lease. It deletes first, so a full server lets it write.
local function startGeneration(history)
  clock = format('%016d', math.max(clock + 1, now))
  generation = clock
  call('UNLINK', shard)
  call('HSET', shard, 'epoch', headerStart .. clock, 'generation', generation, 'epoch:history', history)
end

-- openShard returns true if it started a generation.
local function openShard(header, seen)
  local epoch = readEpoch(shard, header, seen, args[1] + 0)
  if not epoch then error({err = 'FORMAT ' .. shard .. ' was written by a newer release'}) end
  clock, headerStart = format('%016d', epoch.clock), '1 o ' .. epoch.writer .. ' '
  if epoch.forgot or not generation then
    startGeneration(epoch.history or '')
    return true
  elseif epoch.history then
    call('HDEL', shard, '')
    call('HSET', shard, 'epoch', headerStart .. clock, 'epoch:history', epoch.history)
  end
end
