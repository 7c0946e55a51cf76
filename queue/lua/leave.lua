-- Removes a worker that has stopped, unless it still has jobs. Running it twice is harmless.
--
-- ARGV  the consumer
-- Reply nothing of use
--#include write.lua
--#include rest.lua
local consumer = ARGV[FIRST]

if header.format and not header.resting then
  insist()
  open()
  if not rest() and #pending(consumer, '-', '1') == 0 then dismiss(consumer) end
end
return {''}
