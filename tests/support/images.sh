# shellcheck shell=bash
# The Dockerfile's image, made with no registry, and built once for all the tests that need it.
source tests/support/debian_root.sh

need_docker() {
  local engine
  command -v docker >/dev/null || skip "docker is not installed"
  engine=$(docker info 2>&1) || skip "no Docker engine answers: $(grep -im 1 -E 'error|cannot|denied' <<<"$engine")"
}

# with_objects IMAGE: prints the tag of that image with the objects of build/release in /objects.
with_objects() (
  set -e
  context=$(mktemp -d)
  trap 'rm -rf "$context"' EXIT
  quietly scripts/build
  mkdir "$context/objects"
  cp tests/support/reuse-object "$context/objects/"
  cd build/release
  find . -name '*.o' -not -path './tests/*' -exec cp --parents --target-directory "$context/objects" {} +
  printf 'FROM %s\nCOPY objects /objects\n' "$1" >"$context/Dockerfile"
  quietly docker build --network none --tag "$1-objects" "$context"
  echo "$1-objects"
)

# The packages that have the libraries of the two programs.
library_packages() {
  ldd build/release/bin/drainq{,-consumer} | awk '/=>/ { print "*" $3 }' | xargs dpkg-query --search |
    cut -d : -f 1 | sort -u
}

# The tests pull nothing. Without the usual base image they make two of this machine's release, with
# the packages inside. The one that builds has this machine's compiler, so nothing has to be compiled
# again. The other is small, since an engine may read every file of an image for each layer on it.
choose_base_image() {
  local packages libraries
  export DRAINQ_BASE_IMAGE=${DRAINQ_BASE_IMAGE:-debian:12-slim} TEST_BUILD_NETWORK=default
  export TEST_BUILD_IMAGE=$DRAINQ_BASE_IMAGE
  # Optimising would double the time of the build.
  export TEST_CMAKE_OPTIONS=-DCMAKE_BUILD_TYPE=None
  if ! docker image inspect "$DRAINQ_BASE_IMAGE" &>/dev/null; then
    mapfile -t packages < <(scripts/packages --list build package)
    TEST_BUILD_IMAGE=$(root_image drainq-test-compiler "${packages[@]}")
    TEST_BUILD_IMAGE=$(with_objects "$TEST_BUILD_IMAGE")
    libraries=$(library_packages)
    mapfile -t packages <<<"$libraries"
    DRAINQ_BASE_IMAGE=$(root_image drainq-test-base tzdata "${packages[@]}")
    TEST_BUILD_NETWORK=none
    TEST_CMAKE_OPTIONS=-DCMAKE_CXX_COMPILER_LAUNCHER=/objects/reuse-object
  fi
}

# Changes with any file that the build reads.
built_image_tag() {
  local digest
  digest=$(sed -n 's/^!//p' .dockerignore | xargs git ls-files --cached --others --exclude-standard | sort |
    xargs -d '\n' sha256sum Dockerfile | sha256sum)
  echo "drainq-test-built:${digest:0:12}"
}

# keep_image IMAGE: as the one that is built from the present sources, in place of any earlier one.
keep_image() {
  local tag
  tag=$(built_image_tag)
  docker tag "$1" "$tag"
  docker image ls --format '{{.Repository}}:{{.Tag}}' "${tag%:*}" | grep -vxF "$tag" |
    xargs -r docker image rm &>/dev/null || true
}

# tag_built_image NAME: builds it as tests/compose/test.yml does, unless one has been kept.
tag_built_image() {
  docker tag "$(built_image_tag)" "$1" 2>/dev/null && return
  choose_base_image
  echo "Building the image, which takes a few minutes" >&2
  quietly docker build --tag "$1" --network "$TEST_BUILD_NETWORK" --build-arg "BASE_IMAGE=$DRAINQ_BASE_IMAGE" \
    --build-arg "BUILD_IMAGE=$TEST_BUILD_IMAGE" --build-arg "CMAKE_OPTIONS=$TEST_CMAKE_OPTIONS" .
  keep_image "$1"
}
