# For a cluster of one node, such as kind or minikube, whose volumes are ReadWriteOnce.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
transformers: [../../job-from-cronjob]

# Set newName to where you pushed each image.
images:
  - {name: whyrec-serving, newName: whyrec-serving, newTag: 0.2.0}
  - {name: whyrec-training, newName: whyrec-training, newTag: 0.2.0}

patches:
  - patch: |
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: whyrec}
      spec: {accessModes: [ReadWriteOnce]}
