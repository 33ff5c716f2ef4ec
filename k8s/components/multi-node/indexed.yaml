apiVersion: batch/v1
kind: CronJob
metadata:
  name: whyrec-nightly
spec:
  jobTemplate:
    spec:
      completionMode: Indexed
      # The number of machines: keep completions, parallelism and PET_NNODES equal.
      completions: 2
      parallelism: 2
      # When one pod fails, all do, and their successors resume from the checkpoint.
      backoffLimit: 7
      template:
        spec:
          subdomain: whyrec-peers
          topologySpreadConstraints:
            - topologyKey: kubernetes.io/hostname
              maxSkew: 1
              whenUnsatisfiable: ScheduleAnyway
              labelSelector:
                matchLabels: {app.kubernetes.io/name: whyrec, app.kubernetes.io/component: training}
          containers:
            - name: train
              env:
                # torchrun takes each of its options from a variable PET_<OPTION>.
                - {name: LAUNCHER, value: torchrun --no-python}
                - {name: PET_NNODES, value: "2"}
                - name: PET_NODE_RANK
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
                - name: JOB_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.labels['batch.kubernetes.io/job-name']
                - {name: PET_MASTER_ADDR, value: $(JOB_NAME)-0.whyrec-peers}
                - {name: PET_MASTER_PORT, value: "29500"}
