{{- $name := printf "%s-manager" (include "tidegate.name" .) }}
{{- $options := .Values.controllers.options | default dict }}
{{- $leaseNamespace := get $options "leader-elect-resource-namespace" | default .Release.Namespace }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
rules:
  # Not by name: the ConfigMap and the migration file can each name a Lease after the install.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "tidegate.name" . }}-controllers]
    verbs: [list, watch]
---
{{ include "tidegate.binding" (list . "Role" $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
rules:
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
{{ include "tidegate.binding" (list . "ClusterRole" $name) }}
{{- if ne $leaseNamespace .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote $leaseNamespace }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
rules:
  # By name, since that namespace holds other people's Leases. A create cannot be limited so.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ get $options "leader-elect-resource-name" | default "tidegate" | quote }}]
    verbs: [get, list, watch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote $leaseNamespace }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "tidegate.name" . }}, namespace: {{ .Release.Namespace }}}
{{- end }}
