openapi: 3.1.0
info:
  title: Sluice
  version: "1"
  description: Rate limits over HTTP, on the same limiters as the RESP commands. A call that the user's role, keys or policies do not allow gets 403.
security: [{basic: []}, {bearer: []}, {}]
paths:
  /v1/take:
    post:
      operationId: take
      summary: Take tokens if the limit allows. A denied call spends nothing.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [$ref: "#/components/schemas/Limit"]
              properties:
                cost: {$ref: "#/components/schemas/Cost"}
                costs: {$ref: "#/components/schemas/Costs"}
                id: {$ref: "#/components/schemas/ID"}
              unevaluatedProperties: false
            example: {key: "user:42", rule: 100/m, cost: 1}
      responses:
        "200": {$ref: "#/components/responses/Decision"}
        "429": {$ref: "#/components/responses/Decision"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/peek:
    post:
      operationId: peek
      summary: Show what a take would decide, and take nothing.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [$ref: "#/components/schemas/Limit"]
              properties:
                cost: {$ref: "#/components/schemas/Cost"}
                costs: {$ref: "#/components/schemas/Costs"}
              unevaluatedProperties: false
            example: {key: "user:42", rule: 100/m}
      responses:
        "200": {$ref: "#/components/responses/Decision"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/adjust:
    post:
      operationId: adjust
      summary: Charge or refund a cost that is known only afterwards. Answers as a peek then would.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [$ref: "#/components/schemas/Limit"]
              required: [delta]
              properties:
                delta: {type: integer, format: int64, minimum: -1000000000000000, maximum: 1000000000000000}
                name: {type: string, description: "Under a policy, the one limit to adjust."}
                unit: {type: string, description: "Under a policy, the unit whose limits to adjust."}
                id: {$ref: "#/components/schemas/ID"}
              unevaluatedProperties: false
            example: {key: "user:42", rule: 100/m, delta: -1}
      responses:
        "200": {$ref: "#/components/responses/Decision"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/reset:
    post:
      operationId: reset
      summary: Delete a key, or forget a subject's usage under a policy.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [$ref: "#/components/schemas/Target"]
              not: {required: [rule, policy]}
              unevaluatedProperties: false
            example: {key: "user:42"}
      responses:
        "200":
          description: The usage is forgotten.
          content:
            application/json:
              schema:
                type: object
                required: [reset]
                properties:
                  reset: {type: boolean}
                  note: {type: string, description: "Says that a global policy was reset in this region only, or that a key given without a rule or policy does not exist."}
        default: {$ref: "#/components/responses/Failure"}
  /v1/block:
    post:
      operationId: block
      summary: Deny a key or a subject for a time.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [key, ms]
              additionalProperties: false
              properties:
                key: {$ref: "#/components/schemas/Key"}
                policy: {$ref: "#/components/schemas/Policy"}
                ms: {type: integer, format: int64, minimum: -1, description: "-1 blocks until lifted, and 0 lifts a block."}
            example: {key: "user:13", ms: 60000}
      responses:
        "200": {$ref: "#/components/responses/Blocked"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/takeall:
    post:
      operationId: takeall
      summary: Take from several limits, from all or from none.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [limits]
              additionalProperties: false
              properties:
                limits:
                  type: array
                  minItems: 1
                  maxItems: 1024
                  items:
                    type: object
                    required: [key, rule]
                    additionalProperties: false
                    properties:
                      key: {$ref: "#/components/schemas/Key"}
                      rule: {type: string}
                      cost: {$ref: "#/components/schemas/Cost"}
                id: {$ref: "#/components/schemas/ID"}
            example: {limits: [{key: site, rule: 1000/m}, {key: "user:42", rule: 100/m, cost: 2}]}
      responses:
        "200": {$ref: "#/components/responses/Decisions"}
        "429": {$ref: "#/components/responses/Decisions"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/acquire:
    post:
      operationId: acquire
      summary: Take one of a number of slots, or renew it.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [key, max, ttl_ms, holder]
              additionalProperties: false
              properties:
                key: {$ref: "#/components/schemas/Key"}
                max: {type: integer, format: int64, minimum: 0}
                ttl_ms: {type: integer, format: int64, minimum: 1, description: "The slot frees itself after this time."}
                holder: {type: string, minLength: 1}
            example: {key: exports, max: 3, ttl_ms: 30000, holder: job-7}
      responses:
        "200": {$ref: "#/components/responses/Decision"}
        "429": {$ref: "#/components/responses/Decision"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/release:
    post:
      operationId: release
      summary: Free a holder's slot.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [key, holder]
              additionalProperties: false
              properties:
                key: {$ref: "#/components/schemas/Key"}
                holder: {type: string, minLength: 1}
            example: {key: exports, holder: job-7}
      responses:
        "200": {$ref: "#/components/responses/Released"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/reserve:
    post:
      operationId: reserve
      summary: Charge an estimate to several subjects, to all or to none, and take a slot of each concurrent limit.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [subjects]
              additionalProperties: false
              properties:
                subjects:
                  type: array
                  minItems: 1
                  maxItems: 16
                  items:
                    type: object
                    required: [key, policy]
                    additionalProperties: false
                    properties:
                      key: {$ref: "#/components/schemas/Key"}
                      policy: {$ref: "#/components/schemas/Policy"}
                costs: {$ref: "#/components/schemas/Costs"}
                ttl_ms: {type: integer, format: int64, minimum: 1, maximum: 604800000, default: 600000, description: How long the ticket can be settled.}
                id: {$ref: "#/components/schemas/ID"}
            example: {subjects: [{key: "key:1", policy: llm}], costs: {tokens: 2000}}
      responses:
        "200": {$ref: "#/components/responses/Reservation"}
        "429": {$ref: "#/components/responses/Reservation"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/settle:
    post:
      operationId: settle
      summary: Replace a reservation's estimates by the actual costs, once, and free its slots.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [ticket]
              additionalProperties: false
              properties:
                ticket: {type: string}
                costs: {$ref: "#/components/schemas/Costs"}
            example: {ticket: AQEAAAAAAAAAAQVrZXk6MQNsbG0GdG9rZW5z0A8, costs: {tokens: 1200}}
      responses:
        "200": {$ref: "#/components/responses/Settled"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/usage:
    post:
      operationId: usage
      summary: Show a subject's plan, its block, and what is used and left of each limit.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [key, policy]
              additionalProperties: false
              properties:
                key: {$ref: "#/components/schemas/Key"}
                policy: {$ref: "#/components/schemas/Policy"}
            example: {key: "key:1", policy: llm}
      responses:
        "200": {$ref: "#/components/responses/Usage"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/assign:
    post:
      operationId: assign
      summary: Replace a subject's assignment. With no plan, limits or anchor, remove it.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [key, policy]
              additionalProperties: false
              properties:
                key: {$ref: "#/components/schemas/Key"}
                policy: {$ref: "#/components/schemas/Policy"}
                plan: {type: string}
                limits: {type: object, description: "Rules by the names of the limits. A concurrent limit takes a number.", additionalProperties: {type: [string, integer]}}
                anchor: {type: string, format: date-time, description: "An instant at which one of the subject's months starts."}
                ttl_ms: {type: integer, format: int64, minimum: 1, description: "How long the assignment holds. Without it, it has no end."}
            example: {key: "key:1", policy: llm, plan: pro, limits: {rpm: 900/m}}
      responses:
        "200": {$ref: "#/components/responses/Usage"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/assignments:
    post:
      operationId: assignments
      summary: List a page of a policy's assignments. A page may be empty without being the last.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [policy]
              additionalProperties: false
              properties:
                policy: {$ref: "#/components/schemas/Policy"}
                cursor: {type: string, default: "0"}
                count: {type: integer, minimum: 1, maximum: 1000, default: 100}
            example: {policy: llm}
      responses:
        "200": {$ref: "#/components/responses/Assignments"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/grant:
    post:
      operationId: grant
      summary: Give a subject credits, which are spent when the named limit is used up.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [key, policy, name, amount]
              additionalProperties: false
              properties:
                key: {$ref: "#/components/schemas/Key"}
                policy: {$ref: "#/components/schemas/Policy"}
                name: {type: string}
                amount: {type: integer, format: int64, minimum: 1, maximum: 1000000000000000}
                id: {type: string, minLength: 1, maxLength: 256, description: A repeat with this ID within 30 days grants nothing.}
                ttl_ms: {type: integer, format: int64, minimum: 1, description: "How long the credits last. Without it, they last until they are spent."}
            example: {key: "key:1", policy: llm, name: tpm, amount: 50000, id: payment-17}
      responses:
        "200": {$ref: "#/components/responses/Usage"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/forward-auth:
    get:
      operationId: forwardAuth
      summary: Decide a request for a reverse proxy. Any method will do.
      security: [{proxy: []}]
      parameters:
        - {name: policy, in: query, required: true, schema: {type: string}}
        - {name: key_header, in: query, description: The header that names the caller. Without one its address does., schema: {type: string}}
        - {name: address_policy, in: query, description: A policy that the address must pass as well., schema: {type: string}}
        - {name: show_key, in: query, description: "Store and show the key, and not its digest.", schema: {type: boolean, default: false}}
        - {name: trusted_hops, in: query, description: How many load balancers stand in front of the proxy., schema: {type: integer, minimum: 0}}
        - {name: trusted_proxies, in: query, description: "The ranges of further load balancers, with commas between.", schema: {type: string}}
        - {name: trusted_headers, in: query, description: "Which of X-Forwarded-Method and X-Forwarded-Host the proxy always sets itself, with a comma between.", schema: {type: string}}
        - {name: timeout, in: query, description: "How long a decision may take before on_failure answers, such as 200ms.", schema: {type: string}}
        - {name: hold, in: query, description: Whether the answer may wait for its turn in a leaky queue., schema: {type: boolean, default: true}}
        - {name: cost, in: query, schema: {$ref: "#/components/schemas/Cost"}}
        - {name: deny_status, in: query, description: "Deny with 403, and put 429 or 503 in Sluice-Status.", schema: {type: integer, enum: [403]}}
        - {name: X-Forwarded-For, in: header, description: Ends with the caller's address., schema: {type: string}}
      responses:
        "200": {description: "Allowed, a CORS preflight, or undecided under a policy that fails open."}
        "403": {description: "Denied, with deny_status."}
        "425": {description: "A leaky limit applies, with hold=false. Nothing is spent."}
        "429": {$ref: "#/components/responses/Decision"}
        default: {$ref: "#/components/responses/Failure"}
  /healthz:
    get:
      operationId: healthz
      security: []
      responses:
        "200": {description: The process serves.}
  /readyz:
    get:
      operationId: readyz
      security: []
      responses:
        "200": {description: The node can decide.}
        "503": {description: "Its disk has failed, or it knows no shard's leader."}
  /metrics:
    get:
      operationId: metrics
      responses:
        "200": {description: Metrics for Prometheus.}
components:
  securitySchemes:
    basic: {type: http, scheme: basic}
    bearer: {type: http, scheme: bearer, description: The default user's password.}
    proxy: {type: apiKey, in: header, name: Sec-Sluice-Authorization, description: "As Authorization, or none if the node has no password."}
  schemas:
    Target:
      type: object
      required: [key]
      properties:
        key: {$ref: "#/components/schemas/Key"}
        rule: {type: string, description: "[ALGORITHM:]LIMIT/PERIOD[,burst=N][,tz=ZONE]"}
        policy: {$ref: "#/components/schemas/Policy"}
    Limit:
      allOf: [$ref: "#/components/schemas/Target"]
      oneOf: [required: [rule], required: [policy]]
    Key: {type: string, minLength: 1, description: "The limiter's key, or the subject under a policy."}
    Policy: {type: string, description: A name from the file of policies.}
    Decision:
      type: object
      required: [allowed, limit, remaining, wait_ms, reset_ms]
      properties:
        allowed: {type: boolean}
        limit: {type: integer, format: int64, description: "The capacity, or -1 if unlimited."}
        remaining: {type: integer, format: int64}
        wait_ms: {type: integer, format: int64, description: "Denied: time until the call would pass, or -1 for never. Allowed: time to wait under a leaky rule."}
        reset_ms: {type: integer, format: int64, description: "Time until the limiter is fully restored, or -1 for never."}
        name: {type: string, description: "Under a policy, the limit that binds."}
    Costs:
      type: object
      description: Amounts by the units of a policy's limits.
      maxProperties: 16
      additionalProperties: {type: integer, format: int64, minimum: 0, maximum: 1000000000000000}
    Cost: {type: integer, format: int64, minimum: 0, maximum: 1000000000000000, default: 1}
    ID: {type: string, minLength: 1, maxLength: 256, description: A repeat with this ID within 60 s is not charged again.}
  responses:
    Decision:
      description: A decision. An unlimited subject gets no rate-limit headers.
      headers:
        X-RateLimit-Limit: {schema: {type: integer, format: int64}}
        X-RateLimit-Remaining: {schema: {type: integer, format: int64}}
        X-RateLimit-Reset: {description: In Unix seconds., schema: {type: integer, format: int64}}
        RateLimit: {schema: {type: string}}
        RateLimit-Policy: {schema: {type: string}}
        Retry-After: {description: "In seconds, with 429.", schema: {type: integer}}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Decision"}
    Decisions:
      description: The decision of each limit, and the longest wait.
      content:
        application/json:
          schema:
            type: object
            required: [allowed, wait_ms, decisions]
            properties:
              allowed: {type: boolean}
              wait_ms: {type: integer, format: int64}
              decisions: {type: array, items: {$ref: "#/components/schemas/Decision"}}
    Blocked:
      description: Whether a block was set, and not lifted.
      content:
        application/json:
          schema:
            type: object
            required: [blocked]
            properties:
              blocked: {type: boolean}
              note: {type: string, description: "Says that a key given without a policy did not exist, on a node that has policies."}
    Released:
      description: Whether the holder had a slot.
      content:
        application/json:
          schema: {type: object, required: [released], properties: {released: {type: boolean}}}
    Settled:
      description: Whether the ticket was open. If not, nothing has changed.
      content:
        application/json:
          schema: {type: object, required: [settled], properties: {settled: {type: boolean}}}
    Reservation:
      description: A ticket, or the limit that denies.
      headers:
        Retry-After: {description: "In seconds, with 429.", schema: {type: integer}}
      content:
        application/json:
          schema:
            type: object
            required: [allowed, wait_ms]
            properties:
              allowed: {type: boolean}
              ticket: {type: string}
              wait_ms: {type: integer, format: int64, description: As in a decision.}
              denied_by:
                type: object
                required: [key, policy, name]
                properties: {key: {type: string}, policy: {type: string}, name: {type: string}}
    Usage:
      description: Where a subject stands.
      content:
        application/json:
          schema:
            type: object
            required: [plan, blocked_ms, limits]
            properties:
              plan: {type: string, description: The plan whose rules apply.}
              missing_plan: {type: string, description: "The assigned plan, if the file no longer has it."}
              blocked_ms: {type: integer, format: int64, description: "What is left of a block, or -1 if it lasts until lifted."}
              limits:
                type: array
                items:
                  type: object
                  required: [name, rule, unit, limit, used, remaining, credits, reset_ms]
                  properties:
                    name: {type: string}
                    rule: {type: string}
                    unit: {type: string, description: Empty for calls and for open reservations.}
                    limit: {type: integer, format: int64}
                    used: {type: integer, format: int64, description: Debt takes it above the limit.}
                    remaining: {type: integer, format: int64, description: Includes the credits.}
                    credits: {type: integer, format: int64}
                    reset_ms: {type: integer, format: int64, description: "Time until nothing is used, or -1 for never."}
    Assignments:
      description: A page of assignments.
      content:
        application/json:
          schema:
            type: object
            required: [cursor, assignments]
            properties:
              cursor: {type: string, description: 'That of the next page, or "0" after the last.'}
              assignments:
                type: array
                items:
                  type: object
                  required: [key, ttl_ms]
                  properties:
                    key: {type: string}
                    plan: {type: string}
                    plan_missing: {type: boolean, description: "The file no longer has the plan, so the default applies."}
                    limits: {type: object, additionalProperties: {type: string}}
                    anchor: {type: string, format: date-time}
                    ttl_ms: {type: integer, format: int64, description: "The time that is left, or -1 if it has no end."}
    Failure:
      description: "400 for bad input, 401 for bad credentials, 403 for another origin or host, 413 for a large body, 503 if no decision can be had."
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error: {type: string}
              code: {type: string, description: "A command's error. With UNKNOWN, the call may have been executed."}
