apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# The Secret whyrec-keys is yours to create, with api-key, admin-key and redis-password.
resources:
  - ../../deploy
  - api.yaml
  - redis.yaml
  - training.yaml
  - volume.yaml
  - network.yaml

configMapGenerator:
  - name: whyrec-settings
    literals:
      - DATA=/volume/data
      - ARTIFACTS=/volume/artifacts
      - TRAIN_FLAGS=
      - KEEP_VERSIONS=5
  - name: whyrec-training
    files: [train.toml]
  - name: whyrec-training-script
    files: [train.sh]

labels:
  - pairs: {app.kubernetes.io/name: whyrec}
    includeTemplates: true

transformers: [../job-from-cronjob]
