# Refused: the class is misspelt, and the deadline is too long.
apiVersion: internal.events.cloud.google.com/v1
kind: PullSubscription
metadata:
  name: refunds
  namespace: shop
  annotations:
    autoscaling.knative.dev/class: keda.autoscaling.knative.de
spec:
  topic: refunds
  ackDeadline: 15m
  sink:
    uri: http://fulfil.shop.svc
