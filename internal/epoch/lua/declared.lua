-- honourFresh lifts the pause of an absent hash on a server that has just started, if the prefix was declared fresh there,
-- which the lock tables record. The table must be in the hash's slot, but not among KEYS, or the script would stop while
-- that slot migrates.
local function honourFresh(epoch, header, lockTable)
  local RESTART = 1
  if header or epoch.cause ~= RESTART then return end
  local declared = redis.pcall('HGET', lockTable, 'epoch')
  if type(declared) == 'string' and find(declared, calm, 1, true) == 1 then epoch.opens = 0 end
end
