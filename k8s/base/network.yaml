# No pod of whyrec's takes a connection, unless a policy below allows it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: whyrec
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: whyrec}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: whyrec-api
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: whyrec, app.kubernetes.io/component: api}
  ingress:
    - ports: [{port: 8000}]
      from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {whyrec-client: "true"}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: whyrec-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: whyrec, app.kubernetes.io/component: redis}
  ingress:
    - ports: [{port: 6379}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: whyrec}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [api, training]}
