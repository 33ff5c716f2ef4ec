# Models reach the replicas on a ReadWriteMany volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
transformers: [../../job-from-cronjob]

# Set newName to where you pushed each image.
images:
  - {name: whyrec-serving, newName: whyrec-serving, newTag: 0.2.0}
  - {name: whyrec-training, newName: whyrec-training, newTag: 0.2.0}
