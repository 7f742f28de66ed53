{{- if eq .Values.tls.mode "certManager" }}
{{- $_ := required "tls.mode certManager needs tls.issuerRef.name" .Values.tls.issuerRef.name }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "tidegate.metadata" . | nindent 2 }}
spec:
  # Not the Secret of the managed mode, or the two would fight over it during a change of mode.
  secretName: {{ include "tidegate.name" . }}-cert-manager-tls
  dnsNames: [{{ include "tidegate.name" . }}.{{ .Release.Namespace }}.svc]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ toJson .Values.tls.issuerRef }}
{{- end }}
