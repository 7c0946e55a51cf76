-- Acquires, renews and releases any number of locks. Running it twice is harmless: each operation carries the id of its
-- claim, and finds its own earlier work.
--
-- KEYS  lock tables
-- ARGV  MaxLease; inbox; the deadline for acquires; a program; the tickets; then for each table the clock that the client
--       has seen there, and a field for each operation. Of the acquires of one field, only the first may be a
--       TRY or a LOCK, and each has its own id.
--       The program is bytes: 1 if Redis is full; the number of tickets; then for each table the number of operations,
--       and for each its kind and the number of its ticket.
-- Reply {now or 0, a number for the server or 0 if INFO is denied}, and rows for operations that went the long way: position,
--       verdict with two numbers, the table's clock (in its last row), pause end and pause cause. An operation with no row went
--       as asked; if it is an acquire, it has the token now.
--
-- This file is the short way, for a free lock and a release that nobody waits for. It makes as few strings, tables and
-- functions as it can, for each costs more than the commands do.
local keys, args, unpack = KEYS, ARGV, unpack
local program, reply = {string.byte(args[4], 1, -1)}, {0, 0}
local TRY, LOCK, RELEASE = 1, 2, 5

-- A full server refuses a script's first write, unless that only deletes, and lets the later ones pass. So this script
-- deletes last, and fails whole; the client then sends it again, saying that Redis is full.
local full = program[1] == 1
if full then call('HDEL', keys[1], '') end

local longWay
-- These are set at the first acquire. grants has the record for each ticket, or is nil if no table can go the short way.
local clock, newHeader, grants
-- One table's fields and records to set; all tables' fields to delete; and where each table's part of those ends.
local set, drop, dropEnds = {0, 0, 0, 0}, {0}, {0}
-- Where the table starts in the program and in ARGV, and how many operations came before it.
local step, at, position, drops = 3, 5 + program[2], 0, 0

for t = 1, #keys do
  local count, sets = program[step], 0
  local rest  -- the operations that must go the long way
  local open  -- whether free locks can be granted with no closer look at the epoch; nil until an acquire asks
  local stored = redis.pcall('HMGET', keys[t], 'epoch', unpack(args, at + 1, at + count))
  local firstDrop = drops + 1

  for i = 1, count do
    local kind, ticket, record = program[step + 2 * i - 1], args[4 + program[step + 2 * i]], stored[i + 1]
    if kind <= LOCK and open == nil then
      if not clock then
        --#include observe.lua
        clock = format('%016d', now)
        if calm and not full and now <= args[3] + 0 then grants, newHeader = {}, calm .. clock end
      end
      local header = grants and stored[1]
      local last = header and sub(header, 1, #calm) == calm and sub(header, #calm + 1)
      open = last and args[at] <= last and last < clock or false
    end

    if kind <= LOCK and open and not record then
      record = grants[ticket]
      if not record then
        record = ticket .. '\th ' .. clock .. ' 1 ' .. clock  -- locks of different names can share a token
        grants[ticket] = record
      end
      set[sets + 1], set[sets + 2], sets = args[at + i], record, sets + 2
    elseif kind == RELEASE and record and sub(record, 1, #ticket) == ticket then
      drop[drops + 1], drops = args[at + i], drops + 1
    else
      rest = rest or {}
      rest[#rest + 1] = i
    end
  end

  if rest then
    local done = {}
    for i = 1, sets, 2 do done[set[i]] = set[i + 1] end
    for i = firstDrop, drops do done[drop[i]] = false end
    drops = firstDrop - 1
    if not longWay then
      --#include observe.lua
      --#include serve.lua
      longWay = serveTable
    end
    longWay(keys[t], stored, done, rest, step, at, position)
  elseif sets > 0 then
    call('HSET', keys[t], 'epoch', newHeader, unpack(set, 1, sets))
  end
  dropEnds[t], step, at, position = drops, step + 1 + 2 * count, at + 1 + count, position + count
end

for t = 1, drops > 0 and #keys or 0 do
  local before = dropEnds[t - 1] or 0
  if dropEnds[t] > before then call('HDEL', keys[t], unpack(drop, before + 1, dropEnds[t])) end
end
if now then reply[1], reply[2] = now, replid and tonumber(sub(replid, 1, 12), 16) + 1 or 0 end
return reply
