# Two shards and every role. No port is published: only these containers reach the servers.
x-shard: &shard
  image: valkey/valkey:8
  # Through standard input, the password stays out of the list of processes.
  command: [sh, -c, 'echo "requirepass $$PASSWORD" | valkey-server - --save "" --maxmemory 2gb']
  user: valkey
  init: true
  environment:
    PASSWORD: ${PIQT_REDIS_PASSWORD:?set PIQT_REDIS_PASSWORD to a long random word}
  restart: on-failure

x-role: &role
  build:
    context: ../../..
    dockerfile: docs/example/cluster/Dockerfile
  environment:
    PIQT_REDIS: redis://shard-a,redis://shard-b
    PIQT_REDIS_PASSWORD: ${PIQT_REDIS_PASSWORD}
  depends_on: [shard-a, shard-b]
  restart: on-failure

services:
  shard-a: *shard
  shard-b: *shard
  learner:
    <<: *role
    entrypoint: [sh, -c]
    command:
      - |
        [ -d run ] && exec piqt cluster learner --steps 50000 --resume run
        exec piqt cluster learner --steps 50000 --out run
    volumes: ["runs:/runs"]
    stop_grace_period: 2m
  collector:
    <<: *role
    command: [cluster, collector, --threads, "1"]
  updater:
    <<: *role
    command: [cluster, updater, --threads, "1"]
  evaluator:
    <<: *role
    command: [cluster, evaluator, --threads, "1"]

volumes:
  runs:
