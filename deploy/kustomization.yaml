# Lets k8s/base use redis.conf: Kustomize reads no plain file outside a kustomization's folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: whyrec-redis
    files: [redis.conf]
