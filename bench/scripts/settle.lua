-- Settles a ticket of reserve.lua once, as RL.SETTLE does. KEYS[1] is the ticket, and
-- ARGV has the actual cost in tokens and in microdollars. Returns 1, or 0 for a repeat.
local month = 2592000000
local ticket = redis.call('GETDEL', KEYS[1])
if not ticket then
  return 0
end
local reserved_at, charges, slots = cmsgpack.unpack(ticket)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

for _, charge in ipairs(charges) do
  local key, name, unit, estimate, mark, ms_per_token = unpack(charge)
  local state = redis.call('HMGET', key, name, name .. ':at', name .. ':total')
  local used, at, total = tonumber(state[1]), tonumber(state[2]), tonumber(state[3])
  if ms_per_token > 0 then
    used = math.max(0, used - (now - at) / ms_per_token)
  elseif at < now - now % month then
    used = 0
  end
  local change = ARGV[unit] - estimate
  if change < 0 and ms_per_token == 0 and reserved_at < now - now % month then
    change = 0
  elseif change < 0 then
    change = -math.min(-change, math.max(0, used - (total - mark)))
  end
  redis.call('HSET', key, name, used + change, name .. ':at', now, name .. ':total', total + change)
end
for _, slot in ipairs(slots) do
  redis.call('ZREM', slot, KEYS[1])
end
return 1
