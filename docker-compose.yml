# Three nodes, published on this machine's loopback. An SDK on the host takes any or all of
# 127.0.0.1:8848, 127.0.0.1:8849 and 127.0.0.1:8850, and finds gRPC on that port + 1000.
# Set RAFTCONF_ADMIN_PASSWORD to turn client auth on. `--profile monitoring` adds Prometheus and Grafana.

x-node: &node
  build:
    context: .
  entrypoint: [compose-entrypoint]
  command: [serve]
  restart: unless-stopped
  # Enough for the default memory budget.
  mem_reservation: 1536m

x-settings: &settings
  RAFTCONF_PEERS: n1=n1:7848,n2=n2:7848,n3=n3:7848
  RAFTCONF_READ_MODE: ${RAFTCONF_READ_MODE:-strict}
  RAFTCONF_MEMORY_BUDGET_MIB: ${RAFTCONF_MEMORY_BUDGET_MIB:-768}
  RAFTCONF_INSTANCE_GRACE: ${RAFTCONF_INSTANCE_GRACE:-90s}
  RAFTCONF_PROBE_NETWORKS: ${RAFTCONF_PROBE_NETWORKS:-}
  RAFTCONF_CLUSTER_SECRET_FILE: /secret/cluster
  RAFTCONF_ADMIN_PASSWORD: ${RAFTCONF_ADMIN_PASSWORD:-}
  # For the client commands, as in: docker compose exec n1 raftconf cluster status
  RAFTCONF_PASSWORD: ${RAFTCONF_ADMIN_PASSWORD:-}
  RAFTCONF_ALLOW_ANONYMOUS: ${RAFTCONF_ALLOW_ANONYMOUS:-false}

services:
  n1:
    <<: *node
    environment:
      <<: *settings
      RAFTCONF_NAME: n1
      RAFTCONF_ADVERTISE: ${CLUSTER_HOST:-127.0.0.1}:8848
    ports:
      - ${CLUSTER_HOST:-127.0.0.1}:8848:8848
      - ${CLUSTER_HOST:-127.0.0.1}:9848:9848
    volumes:
      - n1:/data
      - secret:/secret

  n2:
    <<: *node
    environment:
      <<: *settings
      RAFTCONF_NAME: n2
      RAFTCONF_ADVERTISE: ${CLUSTER_HOST:-127.0.0.1}:8849
    ports:
      - ${CLUSTER_HOST:-127.0.0.1}:8849:8848
      - ${CLUSTER_HOST:-127.0.0.1}:9849:9848
    volumes:
      - n2:/data
      - secret:/secret

  n3:
    <<: *node
    environment:
      <<: *settings
      RAFTCONF_NAME: n3
      RAFTCONF_ADVERTISE: ${CLUSTER_HOST:-127.0.0.1}:8850
    ports:
      - ${CLUSTER_HOST:-127.0.0.1}:8850:8848
      - ${CLUSTER_HOST:-127.0.0.1}:9850:9848
    volumes:
      - n3:/data
      - secret:/secret

  # These two ask for no login, so they stay on loopback whatever CLUSTER_HOST is.
  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports:
      - ${MONITORING_HOST:-127.0.0.1}:9090:9090
    volumes:
      - ./cluster/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/raftconf.json
    ports:
      - ${MONITORING_HOST:-127.0.0.1}:3000:3000
    volumes:
      - ./cluster/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./cluster/grafana/datasources:/etc/grafana/provisioning/datasources:ro

volumes:
  n1:
  n2:
  n3:
  prometheus:
  secret:
