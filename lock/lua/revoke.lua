-- Refuses further renewals to one hold and tells its client. The hold keeps the lock until it unlocks or lapses. It acts
-- only on the given id, so running it twice is harmless. A record that cannot be read may have a holder too, so it gives
-- way to a revoked hold with the id UNKNOWN and the longest lease.
--
-- ARGV  MaxLease, inbox, clock seen, field, id or '' for a damaged record
-- Reply {1} while the hold still has the lock, or {0}
--#include single.lua

local UNKNOWN = string.rep('0', ID_LENGTH)
local field, id = ARGV[4], ARGV[5] ~= '' and ARGV[5] or UNKNOWN

local readable, lock = pcall(parseLock, field, read(field))
if not readable and id == UNKNOWN then
  readable, lock = true, parseLock(field, false)
  lock.holder = newEntry(format('%s %d 0 0  0 ', id, maxLease), REVOKED, now, 0, now)
end
local holder = readable and lock.holder
if holder and holder.id == id then
  if holder.state == HELD then
    holder.state = REVOKED
    tell(id, format('%s %d 0 0 0 ', id, holder.lease) .. sub(field, 2))
  end
  advance(lock)
  saveLock(lock)
end
commitEvenIfFull()
return {holder and holder.id == id and lock.holder == holder and 1 or 0}
