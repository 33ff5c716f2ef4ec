# Training on NVIDIA GPUs, with one process for each. It needs the image that is built for CUDA.
# List it before multi-node, whose launcher then replaces this one.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: batch/v1
      kind: CronJob
      metadata: {name: whyrec-nightly}
      spec:
        jobTemplate:
          spec:
            template:
              spec:
                tolerations:
                  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
                containers:
                  - name: train
                    env:
                      - {name: DEVICE, value: cuda}
                      - {name: PET_NPROC_PER_NODE, value: gpu}
                      - {name: LAUNCHER, value: torchrun --standalone --no-python}
                    resources:
                      requests: {cpu: "2", memory: 12Gi}
                      limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: 1}
