# Laid over docker-compose.yml by the tests.
services:
  keys:
    build:
      # Optimising would double the time of the build.
      args:
        CMAKE_OPTIONS: -DCMAKE_BUILD_TYPE=None
      network: ${TEST_BUILD_NETWORK}
  producer:
    # Ports cannot be published from an internal network.
    networks: [default, published]
networks:
  default:
    internal: true
  published:
