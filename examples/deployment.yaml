# In a namespace with this label, the Deployment's ReplicaSets and their Pods get stamps.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    tidegate.dev/stamp: generation
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx:1.28
