apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- include "tidegate.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: pullsubscriptions.tidegate.dev
    {{- include "tidegate.webhook" (list . "/validate" (eq .Values.rules.pullSubscription.mode "deny")) | nindent 4 }}
    {{- include "tidegate.pullSubscriptions" . | nindent 4 }}
  {{- /* Tidegate's own ConfigMap fails open, so that it can never block an install. */}}
  {{- range $own := list false true }}
  - name: {{ ternary "own-configmap" "controller-configmaps" $own }}.tidegate.dev
    {{- include "tidegate.webhook" (list $ "/validate" (and (not $own) (eq $.Values.rules.controllerConfigMap.mode "deny"))) | nindent 4 }}
    {{- include "tidegate.configMaps" $ | nindent 4 }}
    objectSelector:
      matchExpressions:
        - {key: tidegate.dev/controller-manager, operator: Exists}
    matchConditions:
      # The selector matches the update that takes the label away, too.
      - name: labelled
        expression: has(object.metadata.labels) && 'tidegate.dev/controller-manager' in object.metadata.labels
      - name: {{ ternary "own" "not-own" $own }}
        expression: >-
          (request.namespace == '{{ $.Release.Namespace }}' && has(object.metadata.name)
          && object.metadata.name == '{{ include "tidegate.name" $ }}-controllers') == {{ $own }}
      {{- include "tidegate.changes" (list "data" "metadata.labels") | nindent 6 }}
  {{- end }}
  {{- if .Values.rules.kubeadmConfig.enabled }}
  - name: kubeadm-config.tidegate.dev
    {{- include "tidegate.webhook" (list . "/validate" false) | nindent 4 }}
    {{- include "tidegate.configMaps" . | nindent 4 }}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: kube-system
    matchConditions:
      - name: kubeadm-config
        expression: has(object.metadata.name) && object.metadata.name == 'kubeadm-config'
      {{- include "tidegate.changes" (list "data") | nindent 6 }}
  {{- end }}
