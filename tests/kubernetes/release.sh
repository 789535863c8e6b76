# shellcheck shell=bash
# The chart as docs/kubernetes.md installs it, on the cluster of cluster.sh, and jobs to put through it.
source tests/kubernetes/cluster.sh

page=$PWD/docs/kubernetes.md
drainq_version=$(sed -n 's/^project(drainq VERSION \([^ ]*\).*/\1/p' CMakeLists.txt)
image=$TEST_NETWORK/drainq:$drainq_version

# The page's code that has this text, with the test's images.
from_page() { documented "$page" "$1" | sed "s/registry.example.com/$TEST_NETWORK/"; }

# at_home COMMAND...: in the folder that has the values and the keys.
at_home() (cd "$home" && "$@")

# follow TEXT [SED SCRIPT]: runs that recipe.
follow() {
  local recipe
  recipe=$(from_page "$1" | sed "${2:-}")
  at_home bash -eo pipefail -c "$(declare -f kubectl container drainq && declare -p image namespace); $recipe"
}

# The program on the operator's machine, which here is on the pods' network.
drainq() {
  docker run --rm --network "$TEST_NETWORK" --user "$(id -u)" --volume "$PWD:/here" --workdir /here "$image" drainq "$@"
}

in_producer() { kubectl exec -i drainq-0 -c producer -- drainq "$@"; }

# Some storage drivers take a minute to add a layer, so the handler's images are only tags.
tag_images() {
  local version
  if [[ ${DRAINQ_IMAGE:-} ]]; then docker tag "$DRAINQ_IMAGE" "$image"; else tag_built_image "$image"; fi
  for version in v41 v42 v43; do docker tag "$image" "$TEST_NETWORK/thumbnailer:$version"; done
}

# make_home NAMESPACE: that namespace, and a folder from which to install into it.
make_home() {
  enter_namespace "$1"
  home=$TEST_WORK/$1
  mkdir "$home"
  ln -s "$PWD/deploy" "$home/"
  from_page '# values.yaml' | cat - tests/kubernetes/recording.yaml >"$home/values.yaml"
  from_page '# autoscaling.yaml' >"$home/autoscaling.yaml"
  as_root install -D -m 755 {tests/kubernetes,"$TEST_WORK/claims/$1/handler"}/thumbnail.sh
}

upgrade() { at_home helm upgrade drainq deploy/helm/drainq --reuse-values "$@"; }

# refused TEXT COMMAND...: it fails, and says that.
refused() {
  local output
  if output=$("${@:2}" 2>&1); then fail "it succeeded: ${*:2}"$'\n'"$output"; fi
  [[ $output == *"$1"* ]] || fail "no '$1' in: $output"
}

pods() { kubectl get pods --selector "app.kubernetes.io/component=$1" --output name | cut -d / -f 2; }

pod_count() { [[ $(pods "$1" | wc -l) == "$2" ]]; }

field() { kubectl get "$1" --output "jsonpath={$2}"; }

field_is() { [[ $(field "$1" "$2") == "$3" ]]; }

exit_code() { docker inspect --format '{{.State.Status}} {{.State.ExitCode}}' "$(container "$1" "$2")"; }

evict() {
  jq -n --arg name "$1" '{apiVersion: "policy/v1", kind: "Eviction", metadata: {$name}}' |
    kubectl create --raw "/api/v1/namespaces/$namespace/pods/$1/eviction" --filename -
}

# Where the Service `drainq` may send a request: each of its pods, at its target port.
http_endpoints() {
  kubectl get service/drainq --output json | cat - <(kubectl get pods --output json) | jq -rs '
    .[0].spec as $service | .[1].items[] | select(.metadata.labels | contains($service.selector))
    | (.spec | (.containers + .initContainers)[].ports[] | select(.containerPort == $service.ports[0].targetPort)) as $port
    | "\(.status.podIP):\($port.containerPort)"'
}

# The handler's volume.
record() { echo "$TEST_WORK/claims/$namespace/record/$1"; }

starts() { wc -l <"$(record starts)"; }

started_more_than() { (($(starts) > $1)); }

# submit_jobs BATCH COUNT PACE [OPTION...]: with a fresh record. PACE is slow or hold.
submit_jobs() {
  as_root install -m 666 /dev/null "$(record starts)"
  as_root touch "$(record "$3")"
  seq "$2" | quietly in_producer submit thumbs --batch "$1" "${@:4}"
  await started_more_than 0
}

# Ends a batch that has outlasted whatever the test did. Cancelling the rest leaves running jobs alone.
expect_each_job_once() {
  local counts
  quietly in_producer cancel --batch "$1" --state waiting
  as_root rm -f "$(record slow)" "$(record hold)"
  in_producer results "$1" --wait --json >"$home/results" 2>/dev/null || true
  counts=$(in_producer status --batch "$1" --json | jq -c '.batches[0] | [.failed, .cancelled > 0, .succeeded > 0]')
  expect "failed jobs, and whether some were left and some done" "$counts" "[0,true,true]"
  diff <(sort -n "$(record starts)") <(jq -j 'select(.state == "succeeded") | .output[5:]' "$home/results") ||
    fail "not every job started exactly once"
}
