-- Reserves from all of several subjects or from none, as RL.RESERVE does.
-- KEYS are the subjects, and ARGV has the policy of each and then the estimate in
-- tokens and in microdollars. Returns {allowed, ticket, wait_ms, denied_by}.
--
-- A subject is one hash, with its plan, its block, its credits and three fields for
-- each limit: the usage, its time, and a running total by which a settlement knows
-- what was charged after it. The rules are constants, which spares Redis their lookup.
local policies = {
  key = {
    streams = 50000,
    default = {{'rpm', 1, 1000000, 600000}, {'tpm', 2, 100000000, 1000}},
  },
  org = {default = {{'budget', 3, 100000000000000, 0}}},
  model = {default = {{'tpm', 2, 1000000000000, 1}}},
}
local month, lifetime = 2592000000, 600000

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local costs = {1, tonumber(ARGV[#KEYS + 1]), tonumber(ARGV[#KEYS + 2])}
local writes, charges = {}, {}

for i, key in ipairs(KEYS) do
  local policy, stored, state = policies[ARGV[i]], redis.call('HGETALL', key), {}
  for j = 1, #stored, 2 do
    state[stored[j]] = stored[j + 1]
  end
  if state.blocked and tonumber(state.blocked) > now then
    return {0, false, state.blocked - now, key}
  end
  if policy.streams and redis.call('ZCOUNT', key .. ':streams', now, '+inf') >= policy.streams then
    return {0, false, lifetime, key}
  end
  local fields = {}
  for _, limit in ipairs(policy[state.plan or 'default']) do
    -- A limit with no time for a token is a fixed window.
    local name, cost, capacity, ms_per_token = limit[1], costs[limit[2]], limit[3], limit[4]
    local used, at = tonumber(state[name] or 0), tonumber(state[name .. ':at'] or now)
    if ms_per_token > 0 then
      used = math.max(0, used - (now - at) / ms_per_token)
    elseif at < now - now % month then
      used = 0
    end
    if used + cost > capacity + (state[name .. ':credits'] or 0) then
      return {0, false, math.ceil((used + cost - capacity) * ms_per_token), key}
    end
    local total, n = (state[name .. ':total'] or 0) + cost, #fields
    fields[n + 1], fields[n + 2], fields[n + 3] = name, used + cost, name .. ':at'
    fields[n + 4], fields[n + 5], fields[n + 6] = now, name .. ':total', total
    if limit[2] > 1 then
      charges[#charges + 1] = {key, name, limit[2] - 1, cost, total, ms_per_token}
    end
  end
  writes[i] = fields
end

local ticket, slots = 'ticket:' .. redis.call('INCR', 'tickets'), {}
for i, key in ipairs(KEYS) do
  redis.call('HSET', key, unpack(writes[i]))
  redis.call('PEXPIRE', key, month)
  if policies[ARGV[i]].streams then
    slots[#slots + 1] = key .. ':streams'
    redis.call('ZADD', key .. ':streams', now + lifetime, ticket)
  end
end
redis.call('SET', ticket, cmsgpack.pack(now, charges, slots), 'PX', lifetime)
return {1, ticket, 0, false}
