# Holds data/ and artifacts/. The live archive in artifacts/live is the only copy of old feedback.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: whyrec
  labels: {app.kubernetes.io/component: storage}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 20Gi}}
