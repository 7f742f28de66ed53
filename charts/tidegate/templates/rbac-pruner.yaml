{{- if .Values.pruner.kinds }}
{{- $name := printf "%s-pruner" (include "tidegate.name" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
rules:
  {{- range .Values.pruner.kinds }}
  {{- if or (has "*" .apiGroups) (has "*" .resources) }}
  {{- fail "pruner.kinds grants delete rights, so it takes names and not *" }}
  {{- end }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: [list, watch, delete]
  {{- end }}
  {{- range .Values.stamp.owners }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: [get, list, watch]
  {{- end }}
---
{{ include "tidegate.binding" (list . "ClusterRole" $name) }}
{{- end }}
