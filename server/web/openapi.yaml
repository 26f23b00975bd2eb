openapi: 3.1.0
info:
  title: Sluice
  version: "1"
  description: Rate limits over HTTP, on the same limiters as the RESP commands.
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
                  note: {type: string, description: Says that a global policy was reset in this region only.}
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
        key: {type: string, minLength: 1, description: "The limiter's key, or the subject under a policy."}
        rule: {type: string, description: "[ALGORITHM:]LIMIT/PERIOD[,burst=N][,tz=ZONE]"}
        policy: {type: string, description: A name from the file of policies.}
    Limit:
      allOf: [$ref: "#/components/schemas/Target"]
      oneOf: [required: [rule], required: [policy]]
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
          schema:
            type: object
            required: [allowed, limit, remaining, wait_ms, reset_ms]
            properties:
              allowed: {type: boolean}
              limit: {type: integer, format: int64, description: "The capacity, or -1 if unlimited."}
              remaining: {type: integer, format: int64}
              wait_ms: {type: integer, format: int64, description: "Denied: time until the call would pass, or -1 for never. Allowed: time to wait under a leaky rule."}
              reset_ms: {type: integer, format: int64, description: "Time until the limiter is fully restored, or -1 for never."}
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
