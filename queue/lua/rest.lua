local function dismiss(consumer)
  call('XGROUP', 'DELCONSUMER', jobs, GROUP, consumer)
  call('HDEL', state, 'w:' .. consumer)
end

-- rest lets the keys of a queue without jobs expire with its last id, so that one which is never used again leaves nothing.
local function rest()
  if call('XLEN', jobs) > 0 then return false end
  for _, consumer in ipairs(call('XINFO', 'CONSUMERS', jobs, GROUP)) do dismiss(consumer[2]) end
  call('HSET', state, 'resting', '1')
  local millis = int(math.ceil(math.max(header.kept - now, 0) / 1000) + 1000)
  for i = 1, 3 do call('PEXPIRE', KEYS[i], millis) end
  return true
end
