-- For Redis: adds the job ARGV[1] to the stream KEYS[1], unless its key KEYS[2] came within the
-- last ARGV[2] milliseconds.
if redis.call("SET", KEYS[2], "", "NX", "PX", ARGV[2]) then
  return redis.call("XADD", KEYS[1], "*", "p", ARGV[1])
end
return false
