-- The long way of batch.lua.
--#include operations.lua
-- CANCEL is RELEASE with a deadline, and KEEP one that honours a minimum time. 3 and 8 are LOCK and TRY with no short way.
local RENEW, CANCEL, KEEP, TRY_LONG = 4, 6, 7, 8
local DAMAGED, FOREIGN = 7, 8

-- serveTable runs the operations whose numbers are in rest, and writes them along with those that are done. stored is the
-- table's HMGET, and the last three are where the table starts in the program, in ARGV and in the reply's positions.
local function serveTable(tableKey, stored, done, rest, step, at, position)
  if stored.err and not find(stored.err, '^WRONGTYPE') then error(stored) end
  local usable, firstRow = not stored.err and openTable(tableKey, stored[1], args[at]), #reply
  changes = done

  local row = firstRow
  for n, i in ipairs(rest) do
    local kind, ticket = program[step + 2 * i - 1], args[4 + program[step + 2 * i]]
    local lock = usable and openLock(args[at + i], stored[i + 1])
    local verdict, a, b
    if not usable then verdict = FOREIGN
    elseif not lock then verdict = DAMAGED
    elseif kind == RENEW then verdict = renew(lock, ticket)
    elseif kind == RELEASE or kind == CANCEL or kind == KEEP then verdict = release(lock, ticket, kind == KEEP)
    else verdict, a, b = acquire(lock, ticket, kind ~= TRY and kind ~= TRY_LONG) end
    if lock and verdict ~= FULL then saveLock(lock) end
    if verdict or n == #rest then
      reply[row + 1], reply[row + 2], reply[row + 3], reply[row + 4] = position + i - 1, verdict or 0, a or 0, b or 0
      reply[row + 5], reply[row + 6], reply[row + 7], row = 0, 0, 0, row + 7
    end
  end

  if not usable then return end
  commit()
  reply[row - 2] = epoch.clock
  for start = firstRow, paused and row - 1 or -1, 7 do
    reply[start + 6], reply[start + 7] = epoch.opens, epoch.cause
  end
end
