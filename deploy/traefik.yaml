# For Traefik's file provider. It limits the app at 127.0.0.1:3000 by the policy
# "api", for each API key and for each address. See docs/http.md.
# Give that policy "secret: true", so that no call stores its API keys in clear.
http:
  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [sluice-sign, sluice, sluice-unsign]
      service: app
  middlewares:
    sluice-sign:
      headers:
        customRequestHeaders:
          # If Sluice has a password: "Bearer PASSWORD".
          Sec-Sluice-Authorization: "none"
          # Traefik then gives Sluice the real method and host, whatever a load balancer has passed on.
          # The app finds the host in Host.
          X-Forwarded-Method: ""
          X-Forwarded-Host: ""
    sluice:
      forwardAuth:
        address: http://127.0.0.1:8080/v1/forward-auth?policy=api&key_header=X-Api-Key&address_policy=api&trusted_hops=1&trusted_headers=X-Forwarded-Method,X-Forwarded-Host&timeout=200ms
        # An entry point keeps X-Forwarded-For only from its forwardedHeaders.trustedIPs,
        # so one more hop is safe to trust. List your load balancer there.
        trustForwardHeader: true
    # An empty value removes the header, so that the app does not see it.
    sluice-unsign:
      headers:
        customRequestHeaders:
          Sec-Sluice-Authorization: ""
  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
