apiVersion: v2
name: tidegate
description: Admission server and controller for Pub/Sub workloads
type: application
version: 0.1.0
appVersion: 0.1.0
# For matchConditions on webhooks.
kubeVersion: ">=1.28.0-0"
keywords: [admission, pubsub, keda, knative]
