# The behaviour of all middleware. Each case runs against the Go, ASGI, WSGI, Express and Fastify middleware, with
# a server of its own that has policies.yaml.
#
# A tier's or policy's key is the API key in the header `header`, or else the caller's address. Requests come from
# 127.0.0.1. A step is one of:
#
#   server    kill, freeze or start the server
#   call      a command for the server, whose `reply` must match a pattern, at once or later
#   request   "METHOD PATH", with the headers in `send`. It must get `status` (200 by default), `headers` and `body`,
#             which are patterns for the whole value. With `recovers` it is repeated until it does.
#
# With `each`, a step is made for each value, which takes the place of $. `spends` is the key that it must charge.

- name: headers and the body of a denial
  tiers: [{name: api, rule: 2/h}]
  steps:
    - request: GET /
      headers:
        {X-RateLimit-Limit: 2, X-RateLimit-Remaining: 1, X-RateLimit-Reset: '\d{10}', Retry-After: "",
         RateLimit: '"api";a=1;w=1800', RateLimit-Policy: '"api";q=2;w=3600'}
    - request: GET /
    - request: GET /
      status: 429
      headers:
        {Retry-After: '1[78]\d\d', RateLimit: '"api";a=0;w=1[78]\d\d', Cache-Control: no-store,
         Content-Type: application/json.*}
      body: '\{"error":"toomanyrequests","allowed":false,"limit":2,"remaining":0,"wait_ms":\d+,"reset_ms":\d+\}'

- name: a wait that never ends is left out
  tiers: [{name: api, rule: 2/h}]
  costs: {/big: 3}
  steps:
    - {request: GET /big, status: 429, headers: {Retry-After: "", RateLimit: '"api";a=2'}, body: '.*"wait_ms":-1.*'}

- {name: a burst, tiers: [{name: a, rule: "10/s, burst=1k"}], steps: [{request: GET /, headers: {X-RateLimit-Limit: 1000, RateLimit-Policy: '"a";q=10;w=1'}}]}
- {name: a rule in words, tiers: [{name: a, rule: "1,000 req per Minute"}], steps: [{request: GET /, headers: {RateLimit-Policy: '"a";q=1000;w=60'}}]}
- {name: an abbreviated rule, tiers: [{name: a, rule: 60rpm}], steps: [{request: GET /, headers: {RateLimit-Policy: '"a";q=60;w=60'}}]}
- {name: a fraction, tiers: [{name: a, rule: 2.5/s}], steps: [{request: GET /, headers: {RateLimit-Policy: '"a";q=5;w=2'}}]}
- {name: a period in parts, tiers: [{name: a, rule: "sliding:1.1k/1h30m"}], steps: [{request: GET /, headers: {RateLimit-Policy: '"a";q=1100;w=5400'}}]}
- {name: a short period, tiers: [{name: a, rule: 5/500ms}], steps: [{request: GET /, headers: {RateLimit-Policy: '"a";q=5'}}]}
- {name: a calendar day, tiers: [{name: a, rule: "fixed:5/day,tz=Europe/Paris"}], steps: [{request: GET /, headers: {RateLimit-Policy: '"a";q=5;w=86400'}}]}
- {name: a calendar month, tiers: [{name: a, rule: "fixed:2M/month"}], steps: [{request: GET /, headers: {RateLimit-Policy: '"a";q=2000000'}}]}

- name: tiers are taken together
  tiers: [{name: ip, rule: 3/h}, {name: key, rule: 1/h, header: X-API-Key}]
  steps:
    - {request: GET /, send: ["X-API-Key: a"], headers: {RateLimit: '"key";a=0.*'}}
    - {request: GET /, send: ["X-API-Key: a"], status: 429}
    - {request: GET /, send: ["X-API-Key: $"], each: [b, c]}
    - {request: GET /, send: ["X-API-Key: made-up"], status: 429, headers: {RateLimit: '"ip";a=0.*'}}

- name: a policy
  policy: free
  trustedProxies: [127.0.0.0/8]
  steps:
    - {request: GET /, spends: "policy:free:{ip:127.0.0.1}", headers: {RateLimit: '"free";a=1;w=1800', RateLimit-Policy: '"free";q=2'}}
    - {request: GET /, send: ["X-Forwarded-For: 10.9.0.1"], headers: {X-RateLimit-Limit: "", RateLimit: ""}}

- name: a policy with several limits
  policy: pair
  steps:
    - request: GET /
      headers: {RateLimit: '"hourly";a=1;w=1800, "daily";a=23;w=3600', RateLimit-Policy: '"hourly";q=2, "daily";q=24'}

- name: a mistake is no outage
  policy: missing
  steps:
    - {request: GET /, status: 500, body: '\{"error":"theratelimiterismisconfigured"\}'}

- name: an untrusted peer cannot name another address
  tiers: [{name: ip, rule: 100/d}]
  steps:
    - {request: GET /, send: ["X-Forwarded-For: 192.0.2.1"], spends: "ip:127.0.0.1"}

- name: spellings of an address
  tiers: [{name: ip, rule: 100/d}]
  trustedProxies: [127.0.0.1/32, 10.0.0.0/8]
  steps:
    - request: GET /
      send: ["X-Forwarded-For: $"]
      spends: ip:192.0.2.1
      each: [192.0.2.1, "192.0.2.1:4711", "198.51.100.7, 192.0.2.1", "198.51.100.7,192.0.2.1 , 10.1.1.1", "::ffff:192.0.2.1",
             "[::FFFF:c000:201]:80", "64:ff9b::192.0.2.1", "::ffff:0:c000:201", "2002:c000:201::9", "2001:0:1:2:3:4:3fff:fdfe"]
    - request: GET /
      send: ["X-Forwarded-For: $"]
      spends: ip:2001:db8::/64
      each: ["2001:db8::1", "2001:DB8:0:0:ffff::2", "[2001:db8::3]:443", "2001:db8::4%eth0"]
    - {request: GET /, send: ["X-Forwarded-For: 64:ff9b:1::c000:201"], spends: "ip:64:ff9b:1::c000:201"}
    - {request: GET /, send: ["X-Forwarded-For: 198.51.100.7", "X-Forwarded-For: 192.0.2.9"], spends: "ip:192.0.2.9"}
    - {request: GET /, send: ["X-Forwarded-For: $"], spends: "ip:127.0.0.1", each: [unknown, "192.0.2.1,", 0x7f.2, 192.0.2.01]}

- name: spellings of a bearer token
  tiers: [{name: key, rule: 100/d, header: authorization}]
  steps:
    - request: GET /
      send: ["Authorization: $"]
      spends: key:6ab9f1eb8f7d3388f4f9d586f66e99fd
      each: [Bearer k1, bearer k1, "BEARER   k1", "Token\tk1", k1, "Bearer k1, Bearer k2", ", Bearer k1"]
    - {request: GET /, send: ["Authorization: Bearer k1", "Authorization: Bearer k2"], spends: "key:6ab9f1eb8f7d3388f4f9d586f66e99fd"}
    - {request: GET /, spends: key/127.0.0.1}

- name: credentials with parameters
  tiers: [{name: key, rule: 1/d, header: Authorization}]
  steps:
    - {request: GET /, send: ["Authorization: $"], each: ['Sig realm=a, id=1', 'Sig realm=a, id=2', "Basic YQ=="]}
    - {request: GET /, send: ["Authorization: $"], status: 429, each: ['sig  realm=a, id=1, Bearer x', "basic YQ=="]}

- name: spellings of an API key
  tiers: [{name: key, rule: 100/d, header: X-API-Key}]
  steps:
    - {request: GET /, send: ["x-api-key: $"], spends: "key:6ab9f1eb8f7d3388f4f9d586f66e99fd", each: [k1, "k1 , k2", ",k1"]}
    - {request: GET /, send: ["X-API-Key: k1", "X-API-Key: k1"], spends: "key:6ab9f1eb8f7d3388f4f9d586f66e99fd"}
    - {request: GET /, send: ["X-API-Key: é"], spends: "key:4a99557e4033c3539de2eb65472017ca"}

- name: spellings of a host
  tiers: [{name: host, rule: 1/d, header: Host}]
  steps:
    - {request: GET /, send: ["Host: app.example"]}
    - {request: GET /, send: ["Host: $"], status: 429, each: ["App.example:8443", app.example.]}

- name: spellings of a path
  tiers: [{name: ip, rule: 1000/365d}]
  costs: {/static/: 0, GET /health: 0, /export: 50, POST /reports: 10, "GET /reports/{id}": 3, /Admin: 9}
  steps:
    - request: GET $
      spends: ip:127.0.0.1
      cost: 50
      each: [/export, "/export?a=/static/", /export/, /EXPORT, /%65xport, /static/../export, /static/%2e%2e/export,
             /static/..%2fexport, /static/..%5cexport, /static/..;/export, /export;a=b, /export//, /export/.]
    - {request: POST $, spends: "ip:127.0.0.1", cost: 10, each: [/reports, /reports/, /Reports]}
    - {request: $, spends: "ip:127.0.0.1", cost: 3, each: [GET /reports/7, HEAD /reports/7, GET /reports/7/]}
    - {request: GET $, spends: "ip:127.0.0.1", cost: 9, each: [/Admin, /admin]}
    - {request: $, spends: "ip:127.0.0.1", each: [GET /reports, POST /health, GET /health/, GET /static/%2e%2e/other]}
    - {request: GET $, headers: {RateLimit: ""}, each: [/health, /static/, /static/App.js, /static/a%20b/c]}

- name: a preflight is free
  tiers: [{name: ip, rule: 1/h}]
  steps:
    - {request: OPTIONS /, send: ["Origin: https://a.test", "Access-Control-Request-Method: $"], each: [PUT, POST]}
    - {request: OPTIONS /, send: ["Origin: https://a.test"], spends: "ip:127.0.0.1"}
    - {request: GET /, send: ["Origin: https://a.test", "Access-Control-Request-Method: PUT"], status: 429}
    - {request: OPTIONS /, send: ["Origin: https://a.test", "Access-Control-Request-Method: PUT"]}

- name: an outage goes on from what remained, and is reported
  tiers: [{name: ip, rule: 4/d}]
  steps:
    - {request: GET /$, each: [a, b]}
    - server: kill
    - {request: GET /, headers: {X-RateLimit-Remaining: 1}}
    - server: start
    - {call: RL.PEEK ip:127.0.0.1 4/d, reply: '\[1 4 1 .*'}
    - {request: GET /, headers: {X-RateLimit-Remaining: 0}}
    - server: kill
    - {request: GET /, status: 429}

- name: a frozen server gives no fresh quota
  tiers: [{name: ip, rule: 1000/365d}]
  costs: {/big: 900}
  steps:
    - request: GET /big
    - server: freeze
    - {request: GET /big, status: 429}
    - {request: GET /, headers: {X-RateLimit-Remaining: 99}}

- name: a block lasts through an outage
  tiers: [{name: ip, rule: 100/s}]
  steps:
    - {call: RL.BLOCK ip:127.0.0.1 -1, reply: .*}
    - {request: GET /, status: 429}
    - server: kill
    - {request: GET /, status: 429}

- name: a rule holds if the server is away from the start
  tiers: [{name: ip, rule: 2/h}]
  steps:
    - server: kill
    - {request: GET /$, each: [a, b]}
    - {request: GET /, status: 429}

- name: failing open
  tiers: [{name: ip, rule: 1/h}]
  onFailure: open
  steps:
    - request: GET /
    - server: kill
    - {request: GET /$, headers: {RateLimit: ""}, each: [a, b]}

- name: failing closed
  tiers: [{name: ip, rule: 9/h}]
  onFailure: closed
  steps:
    - server: kill
    - {request: GET /, status: 503, headers: {Retry-After: 1}, body: '\{"error":"theratelimiterisunavailable"\}'}
    - server: start
    - {request: GET /, recovers: true}

- name: a policy holds in an outage, and is reported
  policy: free
  trustedProxies: [127.0.0.0/8]
  steps:
    - request: GET /
    - {request: GET /, send: ["X-Forwarded-For: 10.9.0.1"]}
    - server: kill
    - request: GET /
    - {request: GET /, status: 429}
    - {request: GET /$, send: ["X-Forwarded-For: 192.0.2.1"], each: [a, b]}
    - {request: GET /, send: ["X-Forwarded-For: 192.0.2.1"], status: 429}
    - {request: GET /$, send: ["X-Forwarded-For: 10.9.0.1"], each: [a, b, c]}
    - server: start
    - {call: RL.POLICY PEEK ip:192.0.2.1 free, reply: '\[0 2 0 .*'}

- name: what was admitted before a policy was learnt is reported
  policy: pair
  steps:
    - server: kill
    - {request: GET /$, headers: {RateLimit: ""}, each: [a, b, c, d, e]}
    - server: start
    - {call: RL.POLICY PEEK ip:127.0.0.1 pair DETAILS, reply: '.*\[0 2 0 1[78]\d{5} 3[56]\d{5}\].*'}
    - {call: RL.POLICY PEEK ip:127.0.0.1 pair DETAILS, reply: '.*\[1 24 19 .*'}

- name: a policy that fails closed
  policy: strict
  steps:
    - request: GET /
    - server: kill
    - {request: GET /, status: 503}

- name: a shadow policy denies nothing in an outage
  policy: trial
  steps:
    - request: GET /
    - server: kill
    - {request: GET /$, each: [a, b]}
