# A server on http://127.0.0.1:7447. docs/deployment.md has the steps.

services:
  server:
    image: backtrail
    build:
      context: .
      target: server
    environment:
      BACKTRAIL_DATABASE_URL: postgres://backtrail@localhost/backtrail?host=/run/postgresql
      BACKTRAIL_PUBLIC_URL: http://127.0.0.1:7447
      OTEL_EXPORTER_OTLP_ENDPOINT: http://otel-collector:4318
    ports:
      - 127.0.0.1:7447:7447
    volumes:
      - store:/var/lib/backtrail
      - postgres-socket:/run/postgresql
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      postgres:
        condition: service_healthy
      otel-collector:
        condition: service_started
    stop_grace_period: 75s
    restart: unless-stopped

  # It has no network, and only the server has its socket. So it needs no password.
  postgres:
    image: postgres:17-bookworm
    network_mode: none
    environment:
      POSTGRES_USER: backtrail
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - catalog:/var/lib/postgresql/data
      - postgres-socket:/run/postgresql
    healthcheck:
      # By TCP, since the server that sets the database up answers on the socket too.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, backtrail]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  otel-collector:
    image: otel/opentelemetry-collector:0.165.0
    volumes:
      - ./packaging/otel-collector.yml:/etc/otelcol/config.yaml:ro
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  # It records the whole host, so it starts only when it is asked for.
  agent:
    profiles: [agent]
    image: backtrail-agent
    build:
      context: .
      target: agent
    # The host's pids, addresses and name.
    pid: host
    network_mode: host
    environment:
      BACKTRAIL_SERVER: http://127.0.0.1:7447
      BACKTRAIL_TOKEN: ${ENROL_TOKEN:-}
    volumes:
      - agent:/var/lib/backtrail-agent
      - /etc/passwd:/etc/passwd:ro
    read_only: true
    cap_drop: [ALL]
    cap_add: [BPF, PERFMON, DAC_READ_SEARCH, SYS_PTRACE]
    # The usual profiles keep a container from other processes' /proc/PID/exe.
    security_opt: ["no-new-privileges:true", "apparmor:unconfined", "label:disable"]
    depends_on:
      server:
        condition: service_healthy
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  store:
  catalog:
  postgres-socket:
  agent:
