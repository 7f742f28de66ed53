# Stands in for the cluster under --owners. It owns the object in reviews/child.json.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  uid: 6f1c2a34-9b1e-4c57-8d20-3a7e5b9c0d11
  generation: 7
  resourceVersion: "48213"
