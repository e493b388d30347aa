# Three nodes, published on this machine's loopback. An SDK on the host takes any or all of
# 127.0.0.1:8848, 127.0.0.1:8849 and 127.0.0.1:8850, and finds gRPC on that port + 1000.

x-node: &node
  build:
    context: .
  restart: unless-stopped

x-settings: &settings
  RAFTCONF_PEERS: n1=n1:7848,n2=n2:7848,n3=n3:7848
  RAFTCONF_READ_MODE: ${RAFTCONF_READ_MODE:-degrade}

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

volumes:
  n1:
  n2:
  n3:
