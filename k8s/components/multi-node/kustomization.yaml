# Training as an Indexed Job. Pod 0 leads, and the others find it by name.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [peers.yaml]
patches:
  - path: indexed.yaml
