apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {app: {{ .Release.Name -}} }
  ports:
    - {name: resp, port: 6379}
    - {name: http, port: 8080}
    {{- if .Values.envoy.enabled }}
    - {name: grpc, port: 8081}
    {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-peers
spec:
  clusterIP: None
  # Nodes become ready only after they have found each other.
  publishNotReadyAddresses: true
  selector: {app: {{ .Release.Name -}} }
  ports:
    - {name: peer, port: 7379}
