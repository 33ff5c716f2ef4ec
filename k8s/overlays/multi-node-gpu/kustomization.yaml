# Training on the GPUs of two machines, with data and models in a bucket.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
components: [../../components/object-store, ../../components/gpu, ../../components/multi-node]
transformers: [../../job-from-cronjob]

# Set newName to where you pushed each image.
images:
  - {name: whyrec-serving, newName: whyrec-serving, newTag: 0.2.0}
  - {name: whyrec-training, newName: whyrec-training, newTag: 0.2.0-cuda}

configMapGenerator:
  - name: whyrec-settings
    behavior: merge
    literals:
      - DATA=s3://YOUR-BUCKET/data
      - ARTIFACTS=s3://YOUR-BUCKET/artifacts
