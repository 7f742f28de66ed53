apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "tidegate.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: defaults.tidegate.dev
    {{- include "tidegate.webhook" (list . "/mutate/defaults" (eq .Values.rules.pullSubscription.mode "deny")) | nindent 4 }}
    {{- include "tidegate.pullSubscriptions" . | nindent 4 }}
  {{- if .Values.stamp.children }}
  {{- range $mode, $path := dict "generation" "/mutate" "version" "/mutate/version" }}
  - name: {{ $mode }}.stamp.tidegate.dev
    {{- include "tidegate.webhook" (list $ $path false) | nindent 4 }}
    # A later webhook may add the owner, or replace the labels.
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchLabels:
        tidegate.dev/stamp: {{ $mode }}
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list "kube-system" $.Release.Namespace | uniq | toJson }}
    rules:
      {{- range $.Values.stamp.children }}
      {{- range .resources }}
      {{- if has . (list "endpoints" "endpointslices" "events" "leases" "nodes") }}
      {{- fail (printf "stamp.children cannot hold %s: a webhook on them can stall the control plane" .) }}
      {{- end }}
      {{- end }}
      - apiGroups: {{ toJson .apiGroups }}
        apiVersions: ["*"]
        resources: {{ toJson .resources }}
        operations: [CREATE, UPDATE]
        # A namespaceSelector would not hold back the rest.
        scope: Namespaced
      {{- end }}
    matchConditions:
      # KEDA rewrites the labels of its HPAs on every reconcile.
      - name: owned
        expression: >-
          has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(owner,
          has(owner.controller) && owner.controller
          && !(request.kind.kind == 'HorizontalPodAutoscaler' && owner.apiVersion.startsWith('keda.sh/')))
      {{- include "tidegate.changes" (list "metadata.labels" "metadata.ownerReferences") | nindent 6 }}
  {{- end }}
  {{- end }}
