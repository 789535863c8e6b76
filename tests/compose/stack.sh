# shellcheck shell=bash
# A Compose project of the test's own, removed when the test ends.
source tests/support/checks.sh
source tests/support/images.sh

need_docker
compose_command=(docker compose)
docker compose version &>/dev/null || compose_command=(docker-compose)
command -v "${compose_command[0]}" >/dev/null || skip "Docker Compose is not installed"
scripts/packages containers

compose() { "${compose_command[@]}" "$@"; }

drainq() { docker exec --interactive "$(running producer)" drainq "$@"; }

# The ids of a service's running containers.
running() {
  docker ps --quiet --filter status=running \
    --filter "label=com.docker.compose.project=$COMPOSE_PROJECT_NAME" \
    --filter "label=com.docker.compose.service=$1" | sort
}

healthy() {
  [[ $(running "$1" | xargs -r docker inspect --format '{{.State.Health.Status}}' | grep -cx healthy) -eq $2 ]]
}

starts() { wc -l <"$TEST_RECORD/starts"; }

started_more_than() { (($(starts) > $1)); }

await_progress() { await started_more_than "$(starts)"; }

# submit_jobs BATCH COUNT: jobs 1 to COUNT for recording.yml's handler, with a fresh record.
submit_jobs() {
  : >"$TEST_RECORD/starts"
  seq "$2" | quietly drainq submit demo --batch "$1" --attempts 1
  await started_more_than 0
}

# expect_results BATCH COUNT
expect_results() {
  local results
  results=$(timeout 180 "${compose_command[@]}" exec -T producer drainq results "$1" --wait --json)
  diff <(jq -j '"\(.state) \(.attempts) \(.output)"' <<<"$results") \
    <(seq -f 'succeeded 1 done %g' "$2") || fail "wrong results"
}

# Lets the slow jobs end quickly, having checked that they outlasted whatever the test did.
expect_each_job_once() {
  (($(starts) < $2)) || fail "the jobs ran out before the deployment ended"
  rm "$TEST_RECORD/slow"
  expect_results "$1" "$2"
  diff <(sort -n "$TEST_RECORD/starts") <(seq "$2") || fail "not every job started exactly once"
}

tear_down() {
  local status=$?
  if ((status != 0)); then compose logs --no-color --tail 30 || true; fi
  compose down --volumes --remove-orphans --timeout 1 &>/dev/null || true
  docker image rm "$DRAINQ_IMAGE"-{handler,broken,tour} "$DRAINQ_IMAGE" &>/dev/null || true
  rm -rf "$TEST_RECORD"
}

export COMPOSE_PROJECT_NAME=drainq-test-$$
export COMPOSE_FILE=docker-compose.yml:tests/compose/test.yml
export DRAINQ_IMAGE=drainq-test:$$
# The engine picks free ports.
export DRAINQ_DASHBOARD_PORT=0 DRAINQ_DASHBOARD_PORT_B=0

choose_base_image

TEST_RECORD=$(mktemp -d)
export TEST_RECORD
trap tear_down EXIT
chmod 755 "$TEST_RECORD"
install -m 666 /dev/null "$TEST_RECORD/starts"
