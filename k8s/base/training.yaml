apiVersion: batch/v1
kind: CronJob
metadata:
  name: whyrec-nightly
  labels: {app.kubernetes.io/component: training}
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      # A new pod resumes from the last checkpoint. One lost to its node costs no attempt.
      backoffLimit: 3
      podFailurePolicy:
        rules:
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget}]
          # The model was refused (3), or was published but pruning failed (4). See train.sh.
          - action: FailJob
            onExitCodes: {containerName: train, operator: In, values: [3, 4]}
      activeDeadlineSeconds: 82800 # A stuck run must not hold up the next night's.
      template:
        metadata:
          labels: {app.kubernetes.io/component: training}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          terminationGracePeriodSeconds: 1
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: train
              image: whyrec-training
              command: [sh, /script/train.sh]
              envFrom:
                - configMapRef: {name: whyrec-settings}
              env:
                - {name: DEVICE, value: cpu}
                # Thread pools would otherwise size themselves to the node, and be throttled.
                - name: OMP_NUM_THREADS
                  valueFrom: {resourceFieldRef: {resource: limits.cpu}}
                - name: POLARS_MAX_THREADS
                  valueFrom: {resourceFieldRef: {resource: limits.cpu}}
                - name: REDIS_PASSWORD
                  valueFrom: {secretKeyRef: {name: whyrec-keys, key: redis-password}}
                - {name: WHYREC_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@whyrec-redis:6379/0"}
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {cpu: "2", memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: volume, mountPath: /volume}
                - {name: config, mountPath: /config, readOnly: true}
                - {name: script, mountPath: /script, readOnly: true}
                - {name: scratch, mountPath: /tmp}
                - {name: shared-memory, mountPath: /dev/shm}
          volumes:
            - name: volume
              persistentVolumeClaim: {claimName: whyrec}
            - name: config
              configMap: {name: whyrec-training}
            - name: script
              configMap: {name: whyrec-training-script}
            - name: scratch
              emptyDir: {}
            - name: shared-memory # NCCL needs more than a pod's 64 MB.
              emptyDir: {medium: Memory}
---
# The first run. ../job-from-cronjob gives it the CronJob's spec, so patch only the CronJob.
apiVersion: batch/v1
kind: Job
metadata:
  name: whyrec-train
  labels: {app.kubernetes.io/component: training}
spec: {}
