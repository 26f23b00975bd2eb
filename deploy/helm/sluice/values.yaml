# Build the Dockerfile's image, push it to your registry, and name it here.
image: sluice:dev
imagePullSecrets: []

# Raising this later adds nodes. Before lowering it, take the last nodes out with
# "sluice cluster remove", and afterwards delete their volumes.
nodes: 3

# Secrets are yours to create. They are mounted as files, so nodes reload them when they change.
#
# This one has the keys SLUICE_PASSWORD and SLUICE_CLUSTER_SECRET. The default is the release's name.
secret: ""
# A Secret whose key users.yaml is the users file.
usersSecret: ""
# A Secret of the type kubernetes.io/tls, such as cert-manager makes. Clients must then use TLS on every port.
tlsSecret: ""

# The text of the policies file: --set-file policies=policies.yaml
policies: ""

envoy:
  # Serve Envoy's rate limit service on port 8081. It needs policies or files.
  enabled: false
  # The text of envoyproxy/ratelimit's files, by name: --set-file 'envoy.files.edge\.yaml=edge.yaml'
  files: {}

# More flags for "sluice serve", and more environment variables in the form of a container's env.
extraArgs: []
extraEnv: []

resources:
  requests: {cpu: "1", memory: 2Gi}
  # Keys may take half of this.
  limits: {memory: 2Gi}

storage:
  size: 20Gi
  className: ""

# No two nodes run where this label has the same value. Set it to "" to try the chart on one machine.
spreadOver: kubernetes.io/hostname
nodeSelector: {}
tolerations: []
podAnnotations: {}

# Have the Prometheus Operator scrape every node.
podMonitor:
  enabled: false
  labels: {}
  # A Secret with the keys username and password, of a user with the role monitor.
  credentialsSecret: ""
  # With tlsSecret, the tlsConfig by which Prometheus checks the certificate.
  tlsConfig: {}
