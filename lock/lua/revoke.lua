-- Refuses further renewals to one hold and tells its client. The hold keeps the lock until it unlocks or lapses. It acts
-- only on the given id, so running it twice is harmless. An empty id deletes a record that cannot be read.
--
-- ARGV  MaxLease, inbox, clock seen, field, id
-- Reply {1} while the hold still has the lock, or {0}
--#include single.lua

local field, id = ARGV[4], ARGV[5]

local readable, lock = pcall(parseLock, field, read(field))
local holder = readable and lock.holder
if not readable and id == '' then changes[field] = false end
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
