-- Tells how the user may hear of releases. It only reads.
--
-- ARGV   channels
-- Reply  for each channel: 0 not at all, 1 by plain pub/sub, 2 by sharded pub/sub too
local reply = {}
for i, channel in ipairs(ARGV) do
  -- If this user cannot publish, its other processes cannot either.
  if not (allowed('SUBSCRIBE', channel) and allowed('UNSUBSCRIBE', channel) and allowed('PUBLISH', channel, '0')) then
    reply[i] = 0
  -- The embedded server has neither ACLs nor sharded pub/sub.
  elseif redis.acl_check_cmd and allowed('SSUBSCRIBE', channel) and allowed('SUNSUBSCRIBE', channel) then
    reply[i] = 2
  else
    reply[i] = 1
  end
end
return reply
