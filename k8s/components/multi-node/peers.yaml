apiVersion: v1
kind: Service
metadata:
  name: whyrec-peers
  labels: {app.kubernetes.io/name: whyrec, app.kubernetes.io/component: training}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: whyrec, app.kubernetes.io/component: training}
---
# gloo and NCCL choose their own ports, and trust whoever connects.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: whyrec-peers
  labels: {app.kubernetes.io/name: whyrec, app.kubernetes.io/component: training}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: whyrec, app.kubernetes.io/component: training}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: whyrec, app.kubernetes.io/component: training}
