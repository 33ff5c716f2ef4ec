# Data and models in a bucket, in place of the shared volume. The overlay sets DATA and ARTIFACTS.
# The optional Secret whyrec-object-store holds AWS_* variables; without it, the pod's role is used.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: whyrec}
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: whyrec-api}
      spec:
        template:
          spec:
            containers:
              - name: api
                envFrom:
                  - configMapRef: {name: whyrec-settings}
                  - secretRef: {name: whyrec-object-store, optional: true}
                resources:
                  requests: {ephemeral-storage: 4Gi} # Three versions, during a switch.
                volumeMounts:
                  - {mountPath: /volume, $patch: delete}
            volumes:
              - {name: volume, $patch: delete}
  - patch: |
      apiVersion: batch/v1
      kind: CronJob
      metadata: {name: whyrec-nightly}
      spec:
        jobTemplate:
          spec:
            template:
              spec:
                containers:
                  - name: train
                    envFrom:
                      - configMapRef: {name: whyrec-settings}
                      - secretRef: {name: whyrec-object-store, optional: true}
                    resources:
                      requests: {ephemeral-storage: 8Gi} # The data, checkpoints and one version.
                    volumeMounts:
                      - {mountPath: /volume, $patch: delete}
                volumes:
                  - {name: volume, $patch: delete}
