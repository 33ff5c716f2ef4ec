# List this under `transformers`, which run after an overlay's patches.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [copy.yaml]
