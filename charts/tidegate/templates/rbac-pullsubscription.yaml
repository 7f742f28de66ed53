# What the PullSubscription controller does. It reads no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tidegate.name" . }}-pullsubscription
  labels: {{- include "tidegate.labels" . | nindent 4 }}
rules:
  - apiGroups: [internal.events.cloud.google.com]
    resources: [pullsubscriptions]
    verbs: [get, list, watch, patch]
  - apiGroups: [internal.events.cloud.google.com]
    resources: [pullsubscriptions/status]
    verbs: [patch]
  # To set blockOwnerDeletion on children.
  - apiGroups: [internal.events.cloud.google.com]
    resources: [pullsubscriptions/finalizers]
    verbs: [update]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [keda.sh]
    resources: [scaledobjects, triggerauthentications]
    verbs: [list, watch, create, patch, delete]
  # For fast wake.
  - apiGroups: [apps]
    resources: [deployments/scale]
    verbs: [patch]
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [get]
  # Tidegate deletes none itself, but the API server may ask for that right of whoever adds an owner.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, watch, create, patch, delete]
  # To say why an adapter does not start.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
{{ include "tidegate.binding" (list . "ClusterRole" (printf "%s-pullsubscription" (include "tidegate.name" .))) }}
---
# Whoever ships an Addressable kind ships a ClusterRole with this label, as Knative does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tidegate.name" . }}-addressable-resolver
  labels: {{- include "tidegate.labels" . | nindent 4 }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        duck.knative.dev/addressable: "true"
---
{{ include "tidegate.binding" (list . "ClusterRole" (printf "%s-addressable-resolver" (include "tidegate.name" .))) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "tidegate.name" . }}-pullsubscription
  namespace: {{ .Release.Namespace }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [config-gcp-auth, config-logging, config-observability, config-tracing]
    verbs: [list, watch]
---
{{ include "tidegate.binding" (list . "Role" (printf "%s-pullsubscription" (include "tidegate.name" .))) }}
