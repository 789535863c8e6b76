# Laid over docker-compose.yml by the tests.
services:
  keys:
    build:
      args:
        BUILD_IMAGE: ${TEST_BUILD_IMAGE}
        CMAKE_OPTIONS: ${TEST_CMAKE_OPTIONS}
      network: ${TEST_BUILD_NETWORK}
  producer:
    # Ports cannot be published from an internal network.
    networks: [default, published]
networks:
  default:
    internal: true
  published:
