{{- define "tidegate.configurationMetadata" -}}
name: {{ include "tidegate.name" . }}
labels: {{- include "tidegate.labels" . | nindent 2 }}
{{- if eq .Values.tls.mode "certManager" }}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "tidegate.name" . }}
{{- end }}
{{- end }}

{{/* What every webhook has. Takes (list $ PATH FAILS_CLOSED). */}}
{{- define "tidegate.webhook" -}}
{{- $ := index . 0 }}
{{- $path := index . 1 -}}
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: {{ $.Values.webhook.timeoutSeconds }}
failurePolicy: {{ ternary "Fail" "Ignore" (index . 2) }}
clientConfig:
  {{- with $.Values.webhook.url }}
  url: {{ print (trimSuffix "/" .) $path | quote }}
  {{- else }}
  service: {name: {{ include "tidegate.name" $ }}, namespace: {{ $.Release.Namespace }}, port: 443, path: {{ $path }}}
  {{- end }}
  {{- if eq $.Values.tls.mode "secret" }}
  caBundle: {{ required "tls.mode secret needs tls.caBundle" $.Values.tls.caBundle | b64enc }}
  {{- end }}
{{- end }}

{{/*
A condition that holds for a create, and for an update that changes one of the maps or lists given.
Other updates are never sent, so an object can lose its finalizer even while Tidegate is down.
*/}}
{{- define "tidegate.changes" -}}
- name: changed
  expression: >-
    oldObject == null
    {{- range . }}
    || has(object.{{ . }}) != has(oldObject.{{ . }})
    || has(object.{{ . }}) && object.{{ . }} != oldObject.{{ . }}
    {{- end }}
{{- end }}

{{- define "tidegate.pullSubscriptions" -}}
rules:
  - apiGroups: [internal.events.cloud.google.com]
    apiVersions: [v1]
    resources: [pullsubscriptions]
    operations: [CREATE, UPDATE]
matchConditions: {{- include "tidegate.changes" (list "spec" "metadata.annotations") | nindent 2 }}
{{- end }}

{{- define "tidegate.configMaps" -}}
rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [configmaps]
    operations: [CREATE, UPDATE]
{{- end }}
