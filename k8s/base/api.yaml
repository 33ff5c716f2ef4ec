apiVersion: apps/v1
kind: Deployment
metadata:
  name: whyrec-api
  labels: {app.kubernetes.io/component: api}
spec:
  # The autoscaler sets the number of replicas; one given here would reset it at each apply.
  selector:
    matchLabels: {app.kubernetes.io/name: whyrec, app.kubernetes.io/component: api}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  minReadySeconds: 3
  template:
    metadata:
      labels: {app.kubernetes.io/component: api}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Ten seconds of draining, then up to fifteen for the requests that are running.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: whyrec, app.kubernetes.io/component: api}
      containers:
        - name: api
          image: whyrec-serving
          args:
            - serve
            - --artifacts=$(ARTIFACTS)
            - --host=0.0.0.0
            - --workers=$(CPU_LIMIT)
            - --wait-for-model
            # Requests still arrive after SIGTERM, until every proxy has dropped this pod.
            - --drain-seconds=10
          envFrom:
            - configMapRef: {name: whyrec-settings}
          env:
            # One single-threaded worker for each core of the limit.
            - name: CPU_LIMIT
              valueFrom: {resourceFieldRef: {resource: limits.cpu}}
            - {name: OMP_NUM_THREADS, value: "1"}
            - name: WHYREC_API_KEY
              valueFrom: {secretKeyRef: {name: whyrec-keys, key: api-key}}
            - name: WHYREC_ADMIN_KEY
              valueFrom: {secretKeyRef: {name: whyrec-keys, key: admin-key}}
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: whyrec-keys, key: redis-password}}
            - {name: WHYREC_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@whyrec-redis:6379/0"}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 600 # Twenty minutes, to download and verify a large model.
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: volume, mountPath: /volume, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: volume
          persistentVolumeClaim: {claimName: whyrec}
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: whyrec-api
  labels: {app.kubernetes.io/component: api}
spec:
  selector: {app.kubernetes.io/name: whyrec, app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: whyrec-api
  labels: {app.kubernetes.io/component: api}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: whyrec-api}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        # Of the request, so half of the limit.
        target: {type: Utilization, averageUtilization: 100}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: whyrec-api
  labels: {app.kubernetes.io/component: api}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: whyrec, app.kubernetes.io/component: api}
