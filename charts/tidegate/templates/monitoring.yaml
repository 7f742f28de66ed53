{{- define "tidegate.optionalMetadata" -}}
{{- $ := index . 0 -}}
name: {{ include "tidegate.name" $ }}{{ index . 2 }}
namespace: {{ $.Release.Namespace }}
labels: {{- merge (include "tidegate.labels" $ | fromYaml) (index . 1).labels | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.metrics.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "tidegate.optionalMetadata" (list . .Values.metrics.serviceMonitor "") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "tidegate.selector" . | nindent 6 }}
  endpoints: [{port: metrics}]
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "tidegate.optionalMetadata" (list . .Values.metrics.serviceMonitor "-adapters") | nindent 2 }}
spec:
  # An adapter's job is the name of its PullSubscription.
  jobLabel: internal.events.cloud.google.com/pullsubscription
  namespaceSelector: {any: true}
  selector:
    matchExpressions:
      - {key: internal.events.cloud.google.com/pullsubscription, operator: Exists}
  podMetricsEndpoints: [{port: metrics}]
{{- end }}
{{- if .Values.metrics.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "tidegate.optionalMetadata" (list . .Values.metrics.alerts "") | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "job=\"tidegate\"" (printf "job=%q" (include "tidegate.name" .)) | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.metrics.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "tidegate.optionalMetadata" (list . .Values.metrics.dashboard "-dashboard") | nindent 2 }}
data:
  tidegate.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
