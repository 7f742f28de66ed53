{{- $name := include "tidegate.name" . }}
{{- $managed := eq .Values.tls.mode "managed" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tidegate.metadata" . | nindent 2 }}
  {{- with .Values.google.serviceAccount }}
  annotations:
    iam.gke.io/gcp-service-account: {{ quote . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-admission
  labels: {{- include "tidegate.labels" . | nindent 4 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [list, watch{{ if $managed }}, patch{{ end }}]
  {{- range .Values.stamp.owners }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: [get]
  {{- end }}
---
{{ include "tidegate.binding" (list . "ClusterRole" (print $name "-admission")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-admission
  namespace: {{ .Release.Namespace }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [config-gcp-auth, config-logging]
    verbs: [list, watch]
  {{- if $managed }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-tls]
    verbs: [list, watch, update]
  # A create cannot be limited by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  {{- end }}
---
{{ include "tidegate.binding" (list . "Role" (print $name "-admission")) }}
