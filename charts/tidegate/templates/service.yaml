apiVersion: v1
kind: Service
metadata: {{- include "tidegate.metadata" . | nindent 2 }}
spec:
  selector: {{- include "tidegate.selector" . | nindent 4 }}
  ports:
    - {name: webhooks, port: 443, targetPort: webhooks, appProtocol: https}
    - {name: metrics, port: 9090, targetPort: metrics, appProtocol: http}
