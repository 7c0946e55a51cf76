-- A lock has two doubly linked lists of nodes, so that no step costs more for a longer one: its queue, whose ends are in the
-- lock itself, and its sharers. Callers save the lock.
--#include record.lua

local function append(lock, list, node)
  local last = readNode(lock, list.last)
  if last then
    last.next = node.id
    saveNode(lock, last)
  elseif list == lock or list.first == NOBODY then
    list.first = node.id  -- a queue mends itself around damage, but no sharer may be forgotten
  end
  node.previous, node.next, list.last = last and last.id or NOBODY, NOBODY, node.id
  saveNode(lock, node)
end

local function prepend(lock, node)
  local first = readNode(lock, lock.first)
  if first then
    first.previous = node.id
    saveNode(lock, first)
  else
    lock.last = node.id
  end
  node.previous, node.next, lock.first = NOBODY, first and first.id or NOBODY, node.id
  saveNode(lock, node)
end

local function unlink(lock, list, node)
  local before, after = readNode(lock, node.previous), readNode(lock, node.next)
  if before then
    before.next = node.next
    saveNode(lock, before)
  end
  if after then
    after.previous = node.previous
    saveNode(lock, after)
  end
  if list.first == node.id then list.first = node.next end
  if list.last == node.id then list.last = node.previous end
  if list.cursor == node.id then list.cursor = node.next end
  dropNode(lock, node.id, node.field)
end
