# On top of docker-compose.yml, this packs the binary in cluster/prebuilt and compiles nothing.

x-prebuilt: &prebuilt
  build:
    target: prebuilt
    args:
      - RUNTIME_IMAGE

services:
  n1: *prebuilt
  n2: *prebuilt
  n3: *prebuilt
