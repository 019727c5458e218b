# Needs four variables, best kept in deploy/.env: see docs/operating.md.
name: stainsvc

x-stainsvc: &stainsvc
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    STAINSVC_DATABASE_URL: postgresql://stainsvc:${POSTGRES_PASSWORD:?set it to letters and digits}@postgres/stainsvc
    STAINSVC_BROKER_URL: redis://:${REDIS_PASSWORD:?set it to letters and digits}@redis/0
    STAINSVC_ROOTS: slides=/srv/slides
    STAINSVC_OUTPUT: /srv/normalized
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}
  volumes:
    - &slides
      type: bind
      source: ${SLIDES_DIR:?set it to the folder of slides}
      target: /srv/slides
      read_only: true
    - &normalized
      type: bind
      source: ${OUTPUT_DIR:?set it to a folder that user 10001 may write to}
      target: /srv/normalized
  init: true
  restart: unless-stopped
  stop_grace_period: 60s # workers get 20 s to hand back their parts
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  api:
    <<: *stainsvc
    command: [serve, --host, 0.0.0.0, --workers, "0"]
    ports: ["127.0.0.1:8000:8000"]
    volumes: [*slides, *normalized, "home:/var/lib/stainsvc"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
      start_period: 30s

  worker:
    <<: *stainsvc
    command: [worker]

  gpu-worker:
    <<: *stainsvc
    profiles: [gpu]
    command: [worker, --gpu, "0"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: stainsvc
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to letters and digits}
    volumes: ["catalog:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=stainsvc]
      interval: 5s
      start_period: 30s
    restart: unless-stopped

  redis:
    image: redis:7
    user: redis
    environment:
      REDIS_PASSWORD: ${REDIS_PASSWORD:?set it to letters and digits}
    # The password stays off the command line. Nothing is saved, since a lost message is sent again.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        requirepass $$REDIS_PASSWORD
        save ""
        END
    restart: unless-stopped

volumes:
  catalog:
  home:
