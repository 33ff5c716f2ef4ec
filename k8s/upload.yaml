# A pod for `kubectl cp` to reach the shared volume through. It ends by itself after a day.
apiVersion: v1
kind: Pod
metadata:
  name: whyrec-upload
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: upload
      image: python:3.11-slim
      command: [sleep, "86400"]
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 512Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: volume, mountPath: /volume}
  volumes:
    - name: volume
      persistentVolumeClaim: {claimName: whyrec}
