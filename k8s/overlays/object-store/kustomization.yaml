# Data and models in a bucket. Each replica keeps its own copy of the current model.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
components: [../../components/object-store]
transformers: [../../job-from-cronjob]

# Set newName to where you pushed each image.
images:
  - {name: whyrec-serving, newName: whyrec-serving, newTag: 0.2.0}
  - {name: whyrec-training, newName: whyrec-training, newTag: 0.2.0}

configMapGenerator:
  - name: whyrec-settings
    behavior: merge
    literals:
      - DATA=s3://YOUR-BUCKET/data
      - ARTIFACTS=s3://YOUR-BUCKET/artifacts
