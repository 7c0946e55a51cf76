-- The quick half of noticing lost writes; epoch.lua has the rest. A guarded hash has a header in its field 'epoch':
--
--   1 <o for open, p for paused> <replid> <clock>
--
-- 1 is the format version of the whole hash. replid, cut to 16 digits, is that of the server that wrote last. clock has
-- 16 digits; it rises with each write and is never behind that server's time. A header that is calm followed by a clock,
-- no lower than any that the client has seen, needs no closer look.
--
-- This sets now, replication, replid and calm; all but now are false if INFO is denied. It is not a function, so that a
-- script pays nothing for it on a path that does not include it.
if not now then
  local time = call('TIME')
  now = time[1] * 1000000 + time[2]

  replication = allowed('INFO', 'replication') and redis.pcall('INFO', 'replication')
  local at = type(replication) == 'string' and find(replication, 'master_replid:', 1, true)
  replid = at and sub(replication, at + 14, at + 29)
  calm = replid and '1 o ' .. replid .. ' '
  -- A replica has its primary's replid, and would answer from old data.
  if replid and not find(replication, 'role:master', 1, true) then return redis.error_reply('READONLY replica') end
end
