# One image runs the server and every adapter. Build it from the Dockerfile and push it.
image:
  repository: tidegate
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # For Tidegate's own pods. Adapters use those of their service account.
  pullSecrets: []

replicas: 2

# Each rule's mode is deny, or warn: admit with a warning, an audit annotation and a metric.
# In warn mode its webhook also fails open.
rules:
  pullSubscription:
    mode: deny
  controllerConfigMap:
    mode: deny
  # Checks controllerManager.extraArgs in kube-system/kubeadm-config. It always fails open.
  kubeadmConfig:
    enabled: false
    mode: deny

# Stamps apply in namespaces labelled tidegate.dev/stamp: generation or version.
# A list that you set replaces the one here.
stamp:
  # The kinds of child to stamp.
  children:
    - apiGroups: [""]
      resources: [pods, services, configmaps, replicationcontrollers]
    - apiGroups: [apps]
      resources: [deployments, replicasets, statefulsets, daemonsets]
    - apiGroups: [batch]
      resources: [jobs, cronjobs]
    - apiGroups: [keda.sh]
      resources: [scaledobjects, scaledjobs, triggerauthentications]
  # The kinds of owner that Tidegate may read.
  owners:
    - apiGroups: [""]
      resources: [replicationcontrollers]
    - apiGroups: [apps]
      resources: [deployments, replicasets, statefulsets, daemonsets]
    - apiGroups: [batch]
      resources: [jobs, cronjobs]
    - apiGroups: [serving.knative.dev]
      resources: [services, configurations, revisions, routes]
    - apiGroups: [internal.events.cloud.google.com]
      resources: [pullsubscriptions]

webhook:
  # Private GKE lets the control plane reach pods on 443 and 10250 only.
  port: 10250
  timeoutSeconds: 3
  # The largest review. Four times as much may be in flight, so raise the memory limit with it.
  maxBodyMiB: 16
  # How long a stopping pod goes on answering.
  drainSeconds: 10
  # Aims the webhooks at a server outside the cluster, such as https://127.0.0.1:8443.
  url: ""

tls:
  # managed: Tidegate makes and renews its certificate, and publishes the caBundle.
  # certManager: cert-manager does both, from issuerRef.
  # secret: you do both, with secretName and caBundle.
  mode: managed
  # Such as {name: tidegate-ca, kind: Issuer}.
  issuerRef: {}
  secretName: ""
  # In PEM.
  caBundle: ""
  # A Secret whose ca.crt must have issued the API server's client certificate.
  clientCASecret: ""

# The controller's own Google credentials. Set one, or neither to use the node's or the
# Kubernetes service account's own identity.
google:
  # Workload Identity: the email of a Google service account.
  serviceAccount: ""
  # A key in a Secret of Tidegate's namespace.
  keySecret:
    name: ""
    key: key.json

pubsub:
  # The project of a PullSubscription that names none. By default the metadata server's.
  project: ""
  # The projects that each namespace may use, such as {shop: [acme-prod], "*": []}. Empty allows any.
  allowedProjects: {}

keda:
  # A ClusterTriggerAuthentication to read backlogs with, in place of each object's credentials.
  clusterTriggerAuthentication: ""
  # The base address of the backlog query. By default Cloud Monitoring.
  monitoringUrl: ""

# Starts an adapter from zero as a message is published.
fastWake: true

controllers:
  # Tidegate's controller ConfigMap, keyed as its flags: {controllers: "*,pruner", kube-api-qps: 50}.
  options: {}

pruner:
  # The kinds of child that the pruner may delete, written as stamp.children is.
  kinds: []

# The controllers of your own managers, to check their ConfigMaps against: {shop: [cart, till]}.
catalogues: {}

# debug, info, warn or error, for what config-logging does not set.
logLevel: info

tracing:
  # An OTLP/gRPC collector, such as http://collector.observability:4317.
  endpoint: ""

metrics:
  # Probes use it too.
  port: 9090
  # A ServiceMonitor for Tidegate and a PodMonitor for its adapters.
  serviceMonitor:
    enabled: false
    labels: {}
  # A PrometheusRule.
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

networkPolicy:
  enabled: false
  # NetworkPolicy peers. An empty list admits anyone to that port.
  webhookFrom: []
  metricsFrom: []

# For a control plane that cannot reach pod IPs. It needs another webhook.port than the kubelet's
# 10250, a free node for each rollout, and a namespace that is not held to the restricted level.
hostNetwork: false

resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 256Mi

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
