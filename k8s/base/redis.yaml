apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: whyrec-redis
  labels: {app.kubernetes.io/component: redis}
spec:
  replicas: 1
  serviceName: whyrec-redis
  selector:
    matchLabels: {app.kubernetes.io/name: whyrec, app.kubernetes.io/component: redis}
  template:
    metadata:
      labels: {app.kubernetes.io/component: redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7
          # redis.conf syncs each write to disk, and evicts only cached answers.
          command: [redis-server, /config/redis.conf, --dir, /data, --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom: {secretKeyRef: {name: whyrec-keys, key: redis-password}}
          ports:
            - {name: redis, containerPort: 6379}
          livenessProbe:
            tcpSocket: {port: redis}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            # It answers LOADING until it has replayed its log.
            exec: {command: [sh, -c, "redis-cli ping | grep -q PONG"]}
            periodSeconds: 3
            timeoutSeconds: 5
          resources:
            # Twice maxmemory: rewriting the log forks the process.
            requests: {cpu: 100m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /config, readOnly: true}
      volumes:
        - name: config
          configMap: {name: whyrec-redis}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 4Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: whyrec-redis
  labels: {app.kubernetes.io/component: redis}
spec:
  selector: {app.kubernetes.io/name: whyrec, app.kubernetes.io/component: redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
