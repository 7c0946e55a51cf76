-- One shard of a filter: a hash with all that is needed to answer for its keys. docs/bloom.md lists the fields.
--
-- Every script takes MaxLease as ARGV[1], and replies with a row of four strings for each shard: its state; its clock;
-- 1 if INFO is denied; and a result.
--#include observe.lua
--#include epoch.lua
local byte, char = string.byte, string.char
local maxLease = ARGV[1] + 0
local BLOCK_BYTES = 252

local layouts = {}  -- by their text, which the shards of a filter have in common

local function parseLayout(text)
  if not layouts[text] then
    local side, blocks, hashes, id = match(text, '^([ab]) ([1-9]%d*) ([1-9]%d*) (%w+) ')
    layouts[text] = side and {side = side, field = side .. '%d', blocks = blocks + 0, hashes = hashes + 0, id = id, text = text}
  end
  return layouts[text]
end

-- A full server refuses a script's first write, unless that only deletes, and lets the later ones pass.
local function insist(shard) call('HDEL', shard.key, '') end

-- save sets the given fields and values, and moves the clock on.
local function save(shard, ...)
  local epoch = shard.epoch
  epoch.clock = math.max(epoch.clock + 1, now)
  call('HSET', shard.key, 'epoch', epochHeader(epoch), ...)
  if epoch.history then call('HSET', shard.key, 'epoch:history', epoch.history) end
  epoch.history = nil
end

-- discard leaves a layout's blocks to be swept, as there are too many to delete at once.
local function discard(shard, layout)
  call('HSET', shard.key, 'trash', format('%s %d', layout.side, layout.blocks))
end

local function dropNext(shard)
  call('HDEL', shard.key, 'next', 'lease')
  discard(shard, shard.next)
  shard.next = false
end

-- openShard returns {key, stored, epoch, live, next, doubt}, or nil if the key holds something else. It records a possible
-- loss, which the next write to the header would hide.
local function openShard(key, seen)
  local stored = redis.pcall('HMGET', key, 'epoch', 'live', 'next', 'doubt')
  if not stored or stored.err and sub(stored.err, 1, 9) == 'WRONGTYPE' then return nil end
  if stored.err then error(stored) end
  local header, live, pending = stored[1], stored[2] and parseLayout(stored[2]), stored[3] and parseLayout(stored[3])
  local epoch = readEpoch(key, header, seen, maxLease)
  if not epoch or stored[2] and not live or stored[3] and not pending then return nil end

  local shard = {key = key, stored = header or live or pending, epoch = epoch, live = live, next = pending, doubt = stored[4]}
  if shard.stored and (epoch.forgot or epoch.history) then
    insist(shard)
    if epoch.forgot and pending then dropNext(shard) end
    if epoch.forgot and live then
      call('HSET', key, 'doubt', '1')
      shard.doubt = true
    end
    save(shard)
  end
  return shard
end

local reply = {}

local function report(shard, result)
  local at = #reply
  reply[at + 1] = not shard and 'foreign' or not shard.live and 'unbuilt' or shard.doubt and 'doubt' or 'ready'
  reply[at + 2] = shard and (shard.live or shard.next) and format('%d', shard.epoch.clock) or '0'
  reply[at + 3] = replid and '0' or '1'
  reply[at + 4] = result or ''
  return reply
end
