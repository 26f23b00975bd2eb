{{- if and .Values.envoy.enabled (not .Values.envoy.files) (not .Values.policies) }}
{{- fail "envoy.enabled needs limits: give policies, envoy.files or both" }}
{{- end }}
{{- with .Values.policies }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-policies
data:
  {{- dict "policies.yaml" . | toYaml | nindent 2 }}
{{- end }}
{{- with .Values.envoy.files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-envoy
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
