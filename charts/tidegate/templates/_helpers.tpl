{{- define "tidegate.name" -}}
{{ .Release.Name }}
{{- end }}

{{- define "tidegate.selector" -}}
app.kubernetes.io/name: tidegate
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "tidegate.labels" -}}
{{ include "tidegate.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of a namespaced object that is named as the release is. */}}
{{- define "tidegate.metadata" -}}
name: {{ include "tidegate.name" . }}
namespace: {{ .Release.Namespace }}
labels: {{- include "tidegate.labels" . | nindent 2 }}
{{- end }}

{{- define "tidegate.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Gives a role to Tidegate. Takes (list $ "Role"|"ClusterRole" NAME). */}}
{{- define "tidegate.binding" -}}
{{- $ := index . 0 }}
{{- $kind := index . 1 }}
{{- $name := index . 2 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace }}
  {{- end }}
  labels: {{- include "tidegate.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "tidegate.name" $ }}, namespace: {{ $.Release.Namespace }}}
{{- end }}
