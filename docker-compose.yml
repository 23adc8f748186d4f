# Copy .env.example to .env and fill it in, then: docker compose up --build --wait
name: turnkeep

x-turnkeep: &turnkeep
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Brings in any other setting from .env. The superuser's password is blanked below.
  env_file: [{ path: .env, required: false }]
  environment:
    POSTGRES_SUPERUSER_PASSWORD: ""
    DATABASE_URL: postgresql://turnkeep:${POSTGRES_APPLICATION_PASSWORD:?set it in .env}@postgres:5432/turnkeep
    REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    TURNKEEP_S3_URL: http://turnkeep:${S3_SECRET_KEY:?set it in .env}@s3:8333/turnkeep
    TURNKEEP_SECRET_KEY: ${TURNKEEP_SECRET_KEY:?set it in .env}
    TURNKEEP_ENCRYPTION_KEYS: ${TURNKEEP_ENCRYPTION_KEYS:?set it in .env}
    TURNKEEP_BASE_URL: ${TURNKEEP_BASE_URL:-http://127.0.0.1:8000}
    TURNKEEP_SERVICE_ADDRESSES: s3:8080,s3:8888,s3:9333,s3:18080,s3:18333,s3:18888,s3:19333
  volumes: ["models:/home/turnkeep/.cache"]
  depends_on:
    migrate: { condition: service_completed_successfully }

x-probe: &probe
  interval: 5s
  timeout: 5s
  retries: 12
  start_period: 30s

x-worker: &worker
  <<: *turnkeep
  stop_grace_period: 2m # Time to finish the turns it holds. Any that remain resume elsewhere.
  healthcheck:
    <<: *probe
    interval: 30s
    timeout: 20s
    retries: 3
    test:
      - CMD
      - django-admin
      - shell
      - --no-imports
      - --command
      - |
        from socket import gethostname
        from workers.presence import live_workers
        assert gethostname() in [worker.name.rpartition(":")[0] for worker in live_workers()]

services:
  postgres:
    image: pgvector/pgvector:0.8.1-pg18
    restart: unless-stopped
    command: [postgres, --max_connections=300, --log_min_error_statement=panic, --log_error_verbosity=terse]
    shm_size: 256mb
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_SUPERUSER_PASSWORD:?set it in .env}
      APPLICATION_PASSWORD: ${POSTGRES_APPLICATION_PASSWORD:?set it in .env}
    configs: [{ source: create-role, target: /docker-entrypoint-initdb.d/turnkeep.sql }]
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      <<: *probe
      # Over TCP, which the image's first, initialising server does not listen on.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]

  redis:
    image: redis:8
    restart: unless-stopped
    user: redis
    # It saves nothing: Postgres holds the work.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      <<: *probe
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command:
      - server
      - -dir=/data
      # The filer asks for no credentials, so it stays inside the container.
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
    environment:
      AWS_ACCESS_KEY_ID: turnkeep
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in .env}
    volumes: ["s3:/data"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  migrate:
    <<: *turnkeep
    command: [turnkeep, migrate]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
      s3: { condition: service_healthy }

  web:
    <<: *turnkeep
    command: [turnkeep, web, --host, 0.0.0.0]
    ports: ["${PUBLISH_AT:-127.0.0.1:8000}:8000"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  worker-widget:
    <<: *worker
    command: [turnkeep, worker, --lane, widget]

  worker-jobs:
    <<: *worker
    command: [turnkeep, worker, --lane, jobs]

  worker-upkeep:
    <<: *worker
    command: [turnkeep, worker, --lane, upkeep]

  beat:
    <<: *turnkeep
    command: [turnkeep, beat]

configs:
  create-role:
    # Row-level security does not bind a superuser, so the application gets a plain role.
    content: |
      \getenv password APPLICATION_PASSWORD
      \connect template1
      CREATE EXTENSION vector;
      CREATE ROLE turnkeep LOGIN NOSUPERUSER NOBYPASSRLS PASSWORD :'password';
      CREATE DATABASE turnkeep OWNER turnkeep;

volumes:
  models:
  postgres:
  s3:
