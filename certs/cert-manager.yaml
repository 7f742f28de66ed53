# A long-lived CA for cert-manager to issue Tidegate's certificate from. Apply it, then install with
#   --set tls.mode=certManager --set tls.issuerRef.name=tidegate-ca
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: tidegate-self-signed
  namespace: tidegate-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: tidegate-ca
  namespace: tidegate-system
spec:
  isCA: true
  commonName: tidegate-ca
  secretName: tidegate-ca
  duration: 87600h
  # A new CA key would reach caBundle a minute before the pods saw a certificate under it.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: tidegate-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: tidegate-ca
  namespace: tidegate-system
spec:
  ca: {secretName: tidegate-ca}
