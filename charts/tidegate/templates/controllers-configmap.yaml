{{- with .Values.controllers.options }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tidegate.name" $ }}-controllers
  namespace: {{ $.Release.Namespace }}
  labels:
    tidegate.dev/controller-manager: tidegate
    {{- include "tidegate.labels" $ | nindent 4 }}
data:
  {{- range $key, $value := . }}
  {{- if kindIs "slice" $value }}
  {{ quote $key }}: {{ join "," $value | quote }}
  {{- else if kindIs "string" $value }}
  {{ quote $key }}: {{ quote $value }}
  {{- else }}
  {{- /* As JSON, since Helm would print a million as 1e+06. */}}
  {{ quote $key }}: {{ toJson $value | quote }}
  {{- end }}
  {{- end }}
{{- end }}
