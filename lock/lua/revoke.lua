-- Refuses further renewals to the holders with tokens up to a given one, and tells their clients. They keep the lock until
-- they unlock or lapse. Later holders have higher tokens, so running it twice is harmless.
--
-- ARGV  MaxLease, inbox, clock seen, field, the token or 0 for a damaged record
-- Reply {'1'} while one of them still has the lock, or {'0'}
--#include single.lua

local field, highest = ARGV[4], ARGV[5] + 0

local lock = openLock(field)
if not lock and highest == 0 then
  lock = parseLock(field, false)
  holdForUnknown(lock)
end
if not lock then return {'0'} end
oust(lock, highest)
advance(lock)
saveLock(lock)
commitEvenIfFull()

local holder, sharer = lock.holder, lock.sharers and readNode(lock, lock.sharers.first)
return {(holder and (holder.token <= highest or holder.id == UNKNOWN) or sharer and sharer.token <= highest) and '1' or '0'}
