{{- $name := include "tidegate.name" . }}
{{- if and .Values.hostNetwork (has 10250 (list (int .Values.webhook.port) (int .Values.metrics.port))) }}
{{- fail "on the host network, port 10250 is the kubelet's: set webhook.port to another" }}
{{- end }}
{{- if and .Values.google.serviceAccount .Values.google.keySecret.name }}
{{- fail "set google.serviceAccount or google.keySecret.name, not both" }}
{{- end }}
{{- /* The Secrets to mount, by folder. */}}
{{- $secrets := dict "client-ca" .Values.tls.clientCASecret "google" .Values.google.keySecret.name }}
{{- if eq .Values.tls.mode "certManager" }}
{{- $_ := set $secrets "tls" (print $name "-cert-manager-tls") }}
{{- else if eq .Values.tls.mode "secret" }}
{{- $_ := set $secrets "tls" (required "tls.mode secret needs tls.secretName" .Values.tls.secretName) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tidegate.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "tidegate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "tidegate.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # The pod mounts this annotation as a file, so a change rolls it.
        tidegate.dev/catalogues: {{ toJson .Values.catalogues | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.webhook.drainSeconds 20 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- range $key, $value := dict "imagePullSecrets" .Values.image.pullSecrets | merge (pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity") }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tidegate.selector" $ | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
        {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tidegate
          image: {{ include "tidegate.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen={{ .Values.webhook.port }}
            - --metrics-listen={{ .Values.metrics.port }}
            - --drain={{ .Values.webhook.drainSeconds }}s
            - --max-body-mib={{ .Values.webhook.maxBodyMiB }}
            - --log-level={{ .Values.logLevel }}
            - --webhook-configuration={{ $name }}
            - --controllers-configmap={{ $name }}-controllers
            - --catalogues-file=/etc/tidegate/pod/catalogues
            {{- if $secrets.tls }}
            - --tls-cert-file=/etc/tidegate/tls/tls.crt
            - --tls-private-key-file=/etc/tidegate/tls/tls.key
            {{- else }}
            - --tls-secret={{ $name }}-tls
            {{- end }}
            {{- if .Values.tls.clientCASecret }}
            - --client-ca-file=/etc/tidegate/client-ca/ca.crt
            {{- end }}
            {{- range $key, $rule := dict "pullSubscription" "pullsubscription" "controllerConfigMap" "controller-configmap" "kubeadmConfig" "kubeadm-config" }}
            {{- if eq (get $.Values.rules $key).mode "warn" }}
            - --warn-only={{ $rule }}
            {{- end }}
            {{- end }}
            {{- if not .Values.fastWake }}
            - --fast-wake=false
            {{- end }}
            {{- range $flag, $value := dict "otlp-endpoint" .Values.tracing.endpoint "monitoring-url" .Values.keda.monitoringUrl "cluster-trigger-authentication" .Values.keda.clusterTriggerAuthentication }}
            {{- with $value }}
            - {{ printf "--%s=%s" $flag . | quote }}
            {{- end }}
            {{- end }}
            {{- range $kind := .Values.pruner.kinds }}
            {{- range $group := $kind.apiGroups }}
            {{- range $kind.resources }}
            - --pruner-kinds={{ printf "%s.%s" . $group | trimSuffix "." }}
            {{- end }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: PUBSUB_RA_IMAGE
              value: {{ include "tidegate.image" . | quote }}
            {{- with .Values.pubsub.project }}
            - name: PROJECT_ID
              value: {{ quote . }}
            {{- end }}
            {{- with .Values.pubsub.allowedProjects }}
            - name: TIDEGATE_ALLOWED_PROJECTS
              value: {{ toJson . | quote }}
            {{- end }}
            {{- if $secrets.google }}
            - name: GOOGLE_APPLICATION_CREDENTIALS
              value: {{ print "/etc/tidegate/google/" .Values.google.keySecret.key | quote }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: webhooks, containerPort: {{ .Values.webhook.port }}}
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            # For --profiling.
            - {name: tmp, mountPath: /tmp}
            - {name: pod, mountPath: /etc/tidegate/pod, readOnly: true}
            {{- range $folder, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $folder }}, mountPath: /etc/tidegate/{{ $folder }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
        - name: pod
          downwardAPI:
            items:
              - path: catalogues
                fieldRef:
                  fieldPath: metadata.annotations['tidegate.dev/catalogues']
        {{- range $folder, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $folder }}
          # Without Google's key the webhooks must still start.
          secret: {secretName: {{ quote $secret }}, optional: {{ eq $folder "google" }}}
        {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
