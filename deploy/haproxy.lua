-- The action lua.sluice of haproxy.cfg. It asks Sluice about a request, and leaves
-- the answer in variables. txn.sluice_status is an HTTP status or "unreachable".
--
-- It uses a plain socket, because HAProxy's HTTP client repeats a request that times
-- out, which would charge the caller again.

-- Under a leaky limit, Sluice may hold a request for 20 s, until its turn.
local leaky_seconds = 25

local variables = {
  ["x-ratelimit-limit"] = "txn.sluice_limit",
  ["x-ratelimit-remaining"] = "txn.sluice_remaining",
  ["x-ratelimit-reset"] = "txn.sluice_reset",
  ["ratelimit"] = "txn.sluice_state",
  ["ratelimit-policy"] = "txn.sluice_policy",
  ["retry-after"] = "txn.sluice_retry",
}

local function seconds_of(time)
  local amount, unit = time:match("^(%d+)(m?s)$")
  assert(amount, "the time to wait for Sluice must look like 250ms or 2s")
  return unit == "ms" and amount / 1000 or tonumber(amount)
end

-- Of the caller's headers, Sluice gets only those that are named here.
local function header_for(txn, query, credentials)
  local received, lines = txn.http:req_get_headers(), {}
  local function add(name, value)
    lines[#lines + 1] = name .. ": " .. value .. "\r\n"
  end
  local function pass_on(name, new_name)
    local values = received[name] or {}
    -- HAProxy numbers a header's lines from 0.
    for i = 0, values[0] and #values or -1 do
      add(new_name or name, values[i])
    end
  end

  add("Sec-Sluice-Authorization", credentials)
  add("X-Forwarded-Method", txn.sf:method())
  pass_on("host", "X-Forwarded-Host")
  pass_on("origin")
  pass_on("access-control-request-method")
  local key_header = ("&" .. query):match("&key_header=([^&]+)")
  if key_header and key_header:lower() ~= "host" then
    pass_on(key_header:lower())
  end
  -- Sluice believes only the last address, unless the query has trusted_proxies.
  pass_on("x-forwarded-for")
  add("X-Forwarded-For", txn.f:src() or "unknown")
  return table.concat(lines)
end

-- Returns the status and the text of the answer.
local function ask(address, query, header, seconds)
  local socket, answer = core.tcp(), nil
  socket:settimeout(seconds)
  if socket:connect(address) and socket:send("HEAD /v1/forward-auth?" .. query .. " HTTP/1.0\r\n" .. header .. "\r\n") then
    answer = socket:receive("*a")
  end
  socket:close()
  answer = answer or ""
  return answer:match("^HTTP/1%.%d (%d+)") or "unreachable", answer
end

core.register_action("sluice", { "http-req" }, function(txn, address, query, time, credentials)
  local header = header_for(txn, query, credentials)
  query = query .. "&trusted_headers=X-Forwarded-Method,X-Forwarded-Host"
  local status, answer = ask(address, query .. "&hold=false", header, seconds_of(time))
  if status == "425" then
    status, answer = ask(address, query, header, leaky_seconds)
  end
  for name, value in answer:gmatch("\n([%w-]+): ([^\r]*)") do
    local variable = variables[name:lower()]
    if variable then
      txn:set_var(variable, value)
    end
  end
  txn:set_var("txn.sluice_status", status)
end, 4)
