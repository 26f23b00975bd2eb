-- A sliding window of 30 one-minute counters in a hash, in which older minutes
-- weigh less. Records one hit and returns {allowed, limit, remaining, wait_ms, reset_ms}.
local key, limit, minutes = KEYS[1], tonumber(ARGV[1]), 30
local minute = math.floor(redis.call('TIME')[1] / 60)

local fields = {}
for age = 0, minutes - 1 do
  fields[#fields + 1] = minute - age
end
local counts, usage = redis.call('HMGET', key, unpack(fields)), 0
for i = 1, minutes do
  usage = usage + (tonumber(counts[i]) or 0) * (minutes - i + 1) / minutes
end
if usage >= limit then
  return {0, limit, 0, 60000, minutes * 60000}
end

redis.call('HINCRBY', key, minute, 1)
redis.call('HDEL', key, minute - minutes)
redis.call('EXPIRE', key, minutes * 60)
return {1, limit, limit - usage - 1, 0, minutes * 60000}
