{{- $name := .Release.Name }}
{{- $peers := list }}
{{- range until (int .Values.nodes) }}
{{- $peers = append $peers (printf "%s-%d=%s-%d.%s-peers:7379" $name . $name . $name) }}
{{- end }}
{{- $secrets := dict "secret" (default $name .Values.secret) "users" .Values.usersSecret "tls" .Values.tlsSecret }}
{{- $configs := dict "policies" .Values.policies "envoy" .Values.envoy.files }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
spec:
  serviceName: {{ $name }}-peers
  replicas: {{ .Values.nodes }}
  # A cluster is founded only when all its nodes are up.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {app: {{ $name -}} }
  template:
    metadata:
      labels: {app: {{ $name -}} }
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      # The Service would otherwise add variables that start with SLUICE_.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with .Values.spreadOver }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: {{ . }}
              labelSelector:
                matchLabels: {app: {{ $name -}} }
      {{- end }}
      containers:
        - name: sluice
          image: {{ quote .Values.image }}
          args:
            - serve
            # A new node that finds the cluster already founded joins it.
            - --peers={{ join "," $peers }}
            - --peer-listen=0.0.0.0:7379
            # Cluster clients in other namespaces need the longer name.
            - --advertise=$(SLUICE_NODE).{{ $name }}-peers.$(NAMESPACE).svc:6379
            - --http=0.0.0.0:8080
            - --cluster-secret-file=/etc/sluice/secret/SLUICE_CLUSTER_SECRET
            {{- if .Values.usersSecret }}
            - --users-file=/etc/sluice/users/users.yaml
            {{- end }}
            {{- if .Values.tlsSecret }}
            - --tls-cert=/etc/sluice/tls/tls.crt
            - --tls-key=/etc/sluice/tls/tls.key
            {{- end }}
            {{- if .Values.policies }}
            - --policies=/etc/sluice/policies/policies.yaml
            {{- end }}
            {{- if .Values.envoy.enabled }}
            - --grpc=0.0.0.0:8081
            {{- end }}
            {{- if .Values.envoy.files }}
            - --envoy-config=/etc/sluice/envoy
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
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
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: resp, containerPort: 6379}
            - {name: peer, containerPort: 7379}
            - {name: http, containerPort: 8080}
            {{- if .Values.envoy.enabled }}
            - {name: grpc, containerPort: 8081}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ if .Values.tlsSecret }}HTTPS{{ else }}HTTP{{ end -}} }
          # Keys may take half of the memory limit.
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- range $volume, $given := merge (dict) $secrets $configs }}
            {{- if $given }}
            - {name: {{ $volume }}, mountPath: /etc/sluice/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- end }}
      # The kubelet updates these files in place, and nodes reload them with no restart.
      volumes:
        {{- range $volume, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $volume }}
          secret: {secretName: {{ $secret -}} }
        {{- end }}
        {{- end }}
        {{- range $volume, $given := $configs }}
        {{- if $given }}
        - name: {{ $volume }}
          configMap: {name: {{ $name }}-{{ $volume -}} }
        {{- end }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size -}} }
