{{- $name := printf "%s-sink-health" (include "tidegate.name" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
rules:
  - apiGroups: [internal.events.cloud.google.com]
    resources: [pullsubscriptions]
    verbs: [list, watch]
  - apiGroups: [internal.events.cloud.google.com]
    resources: [pullsubscriptions/status]
    verbs: [patch]
  - apiGroups: [serving.knative.dev]
    resources: [services, revisions]
    verbs: [get, list, watch]
  # Only Knative's pods are asked for, but RBAC cannot select by label.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
{{ include "tidegate.binding" (list . "ClusterRole" $name) }}
