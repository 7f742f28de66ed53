apiVersion: internal.events.cloud.google.com/v1
kind: PullSubscription
metadata:
  name: orders
  namespace: shop
  annotations:
    autoscaling.knative.dev/class: keda.autoscaling.knative.dev
    autoscaling.knative.dev/max-scale: "5"
spec:
  project: acme-prod
  topic: orders
  sink:
    uri: http://fulfil.shop.svc
