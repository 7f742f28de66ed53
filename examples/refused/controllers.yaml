# Refused: one controller is misspelt.
apiVersion: v1
kind: ConfigMap
metadata:
  name: controllers
  namespace: shop
  labels:
    tidegate.dev/controller-manager: kube-controller-manager
data:
  controllers: "*,-cronjob-controler"
