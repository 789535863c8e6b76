# A Debian or Ubuntu image with glibc 2.34 or later. The tests use Debian 12.
ARG BASE_IMAGE=debian:12-slim
# The compiler runs in this one, which must be of the same release.
ARG BUILD_IMAGE=${BASE_IMAGE}

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY scripts/packages scripts/
RUN scripts/packages build package
COPY . .
ARG CMAKE_OPTIONS=
RUN cmake --preset release ${CMAKE_OPTIONS} \
 && cmake --build --preset release --parallel "$(nproc)" \
 && cd build/release && cpack && mv drainq_*.deb /drainq.deb

FROM ${BASE_IMAGE}
# The package knows which libraries and zone data it needs. apt is asked only if some are missing.
COPY --from=build /drainq.deb /tmp/
RUN (dpkg --install /tmp/drainq.deb 2>/dev/null \
     || (apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
         apt-get install -qq --no-install-recommends --fix-broken)) \
 && drainq --version && drainq-consumer --version \
 && drainq schedule next --cron @daily --tz Europe/Berlin --count 1 \
 && rm -rf /tmp/drainq.deb /var/lib/apt/lists/*
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/drainq drainq \
 && install -d -o drainq -g drainq /var/lib/drainq \
      /keys/all /keys/producer /keys/consumer /keys/database
USER 10001:10001
WORKDIR /var/lib/drainq
CMD ["drainq", "--help"]
