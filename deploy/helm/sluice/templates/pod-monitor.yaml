{{- if .Values.podMonitor.enabled }}
{{- $credentials := required "podMonitor.credentialsSecret must name a Secret with the keys username and password" .Values.podMonitor.credentialsSecret }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson .Values.podMonitor.labels }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name -}} }
  podMetricsEndpoints:
    - port: http
      basicAuth:
        username: {name: {{ $credentials }}, key: username}
        password: {name: {{ $credentials }}, key: password}
      {{- if .Values.tlsSecret }}
      scheme: https
      tlsConfig: {{ toJson .Values.podMonitor.tlsConfig }}
      {{- end }}
{{- end }}
