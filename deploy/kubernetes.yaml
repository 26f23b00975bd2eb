# Three nodes. Push the Dockerfile's image to your registry and name it below, then:
#
#   kubectl create secret generic sluice \
#     --from-literal=SLUICE_PASSWORD=$(openssl rand -hex 16) \
#     --from-literal=SLUICE_CLUSTER_SECRET=$(openssl rand -hex 32)
#   kubectl apply -f deploy/kubernetes.yaml
#
# Clients connect to sluice:6379. To add a node, raise replicas and add it to --peers.
# The chart in deploy/helm does that for you, and has more settings.
#
# This file is made from the chart: scripts/render-kubernetes >deploy/kubernetes.yaml
---
# Source: sluice/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluice
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: sluice}
---
# Source: sluice/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: sluice
spec:
  selector: {app: sluice}
  ports:
    - {name: resp, port: 6379}
    - {name: http, port: 8080}
---
# Source: sluice/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: sluice-peers
spec:
  clusterIP: None
  # Nodes become ready only after they have found each other.
  publishNotReadyAddresses: true
  selector: {app: sluice}
  ports:
    - {name: peer, port: 7379}
---
# Source: sluice/templates/nodes.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sluice
spec:
  serviceName: sluice-peers
  replicas: 3
  # A cluster is founded only when all its nodes are up.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {app: sluice}
  template:
    metadata:
      labels: {app: sluice}
    spec:
      # The Service would otherwise add variables that start with SLUICE_.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: sluice}
      containers:
        - name: sluice
          image: "sluice:dev"
          args:
            - serve
            # A new node that finds the cluster already founded joins it.
            - --peers=sluice-0=sluice-0.sluice-peers:7379,sluice-1=sluice-1.sluice-peers:7379,sluice-2=sluice-2.sluice-peers:7379
            - --peer-listen=0.0.0.0:7379
            # Cluster clients in other namespaces need the longer name.
            - --advertise=$(SLUICE_NODE).sluice-peers.$(NAMESPACE).svc:6379
            - --http=0.0.0.0:8080
            - --cluster-secret-file=/etc/sluice/secret/SLUICE_CLUSTER_SECRET
          env:
            - name: SLUICE_NODE
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            # As a variable, this also logs in the commands that kubectl exec runs.
            - name: SLUICE_PASSWORD_FILE
              value: /etc/sluice/secret/SLUICE_PASSWORD
          ports:
            - {name: resp, containerPort: 6379}
            - {name: peer, containerPort: 7379}
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTP}
          # Keys may take half of the memory limit.
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: "1"
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secret, mountPath: /etc/sluice/secret, readOnly: true}
      # The kubelet updates these files in place, and nodes reload them with no restart.
      volumes:
        - name: secret
          secret: {secretName: sluice}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
