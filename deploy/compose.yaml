# gemmd, PostgreSQL, Prometheus and Grafana, for this machine alone:
# docker compose -f deploy/compose.yaml up
x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  gemmd:
    <<: *confined
    image: gemmd
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      target: cpu
    read_only: true
    environment:
      GEMMD_DATABASE: postgresql://gemmd@postgres/gemmd
    networks: [default, database]
    depends_on: [postgres]
    # A drain finishes the open jobs, whose default timeout is a minute.
    stop_grace_period: 70s
    ports: ["127.0.0.1:8000:8000"]
    volumes:
      # Stored tensors and models; `docker compose down --volumes` deletes them.
      - gemmd-data:/data

  postgres:
    <<: *confined
    image: docker.io/library/postgres:17.6
    user: postgres
    environment:
      POSTGRES_USER: gemmd
      # It has no published port, and no other container shares its network.
      POSTGRES_HOST_AUTH_METHOD: trust
    networks: [database]
    volumes:
      - postgres-data:/var/lib/postgresql/data

  prometheus:
    <<: *confined
    image: docker.io/prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./monitoring/prometheus:/etc/prometheus:ro
      - prometheus-data:/prometheus

  grafana:
    <<: *confined
    image: docker.io/grafana/grafana:12.1.1
    environment:
      # Anyone who reaches the port may look, and there is no account with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/gemmd.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./monitoring/grafana:/etc/grafana/provisioning:ro

networks:
  database:
    internal: true

volumes:
  gemmd-data:
  postgres-data:
  prometheus-data:
