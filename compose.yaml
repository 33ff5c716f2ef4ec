# Trains on the folder in DATA, and serves the model on 127.0.0.1:8000, with Redis.
# docs/deployment.md shows how to start it.
name: whyrec

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-build-args: &build-args
  BASE_IMAGE: ${BASE_IMAGE:-python:3.11-slim}
  TORCH_INDEX_URL: ${TORCH_INDEX_URL:-}

x-redis-url: &redis-url
  WHYREC_REDIS_URL: redis://:${REDIS_PASSWORD:?Set it to letters and digits}@redis:6379/0

services:
  redis:
    <<: *confined
    image: ${REDIS_IMAGE:-redis:7}
    user: "999:999"
    command: [redis-server, /etc/redis.conf, --dir, /data, --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes:
      - ./deploy/redis.conf:/etc/redis.conf:ro
      - redis:/data
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 2s
      start_period: 60s
    restart: unless-stopped

  train:
    <<: *confined
    image: whyrec-training
    build: {context: ., target: training, args: *build-args}
    pull_policy: never
    init: true
    environment: *redis-url
    volumes:
      - type: bind
        source: ${DATA:?Set it to your data folder}
        target: /data
        read_only: true
      - artifacts:/artifacts
    tmpfs: ["/tmp:mode=1777"]
    depends_on:
      redis: {condition: service_healthy}

  api:
    <<: *confined
    image: whyrec-serving
    build: {context: ., target: serving, args: *build-args}
    pull_policy: never
    environment:
      <<: *redis-url
      WHYREC_API_KEY: ${WHYREC_API_KEY:?Set it to a long random text}
      WHYREC_ADMIN_KEY: ${WHYREC_ADMIN_KEY:-}
      WHYREC_WAIT_FOR_MODEL: "true"
    ports: ["127.0.0.1:8000:8000"]
    volumes:
      - artifacts:/artifacts
    tmpfs: ["/tmp:mode=1777"]
    depends_on:
      redis: {condition: service_healthy}
    stop_grace_period: 20s
    restart: unless-stopped

volumes:
  artifacts:
  redis:
