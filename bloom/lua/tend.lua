-- Clears away what a crashed rebuild has left, and keeps the clock recent: only a write from after a server's start
-- tells a slot that has moved there from an old snapshot. Running it twice is harmless, as it changes no answer.
--
-- ARGV  after those of single.lua: how old the clock may get
-- Reply the result is 'done', or 'more', to be called again.
--#include single.lua
local oldest = now - ARGV[3]

dropLapsed()
-- Without INFO nothing reads the clock's age, and moving it would hide a loss from the clients that could notice it.
if replid and shard.live and shard.epoch.clock < oldest then
  insist(shard)
  save(shard)
end
return clearUp()
