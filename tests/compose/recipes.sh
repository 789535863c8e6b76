# shellcheck shell=bash
# The recipes of docs/deploying.md and docs/tour.md, run as they are written on the stack of stack.sh.

# Runs the recipe that has this text, in a folder of the test's own and with the test's image.
follow() {
  local recipe files
  recipe=$(documented docs/deploying.md "$1")
  recipe=${recipe//docker compose/${compose_command[*]}}
  recipe=${recipe//thumbnailer/$DRAINQ_IMAGE-handler}
  files=$(tr : '\n' <<<"$COMPOSE_FILE" | xargs -d '\n' realpath | paste -sd :)
  ln -sfn "$PWD/scripts" "$TEST_RECORD/scripts"
  quietly env --chdir "$TEST_RECORD" COMPOSE_FILE="$files" bash -ec "$recipe" </dev/null
}

the_documented_scaling_leaves_changed_consumers_alone() {
  local old
  old=$(running consumer)
  COMPOSE_FILE+=:tests/compose/impatient.yml follow '--scale consumer=5'
  await healthy consumer 5
  expect "old containers" "$(comm -12 <(echo "$old") <(running consumer))" "$old"
}

the_documented_backup_restores() {
  quietly drainq submit unserved before
  follow 'backup - >'
  quietly drainq submit unserved after
  follow '<backup.db'
  await healthy producer 1
  expect jobs "$(drainq list --queue unserved --json | jq -r .payload)" before
}

the_documented_key_copy_and_key_change_work() {
  follow 'cat consumer.key'
  expect "the copy" "$(<"$TEST_RECORD/consumer.key")" "$(compose exec -T consumer cat /keys/consumer/consumer.key)"
  local before
  before=$(running consumer)
  follow 'change_keys --replace'
  expect output "$(drainq submit demo hello --wait --json | jq -r .state)" succeeded
  expect consumers "$(running consumer)" "$before"
  [[ $(compose exec -T consumer cat /keys/consumer/consumer.key) != "$(<"$TEST_RECORD/consumer.key")" ]] ||
    fail "the key is the same"
}

the_documented_handler_is_rolled_in() {
  local handler=$TEST_RECORD/handler
  mkdir "$handler"
  documented docs/deploying.md 'FROM drainq:local' | sed "s/drainq:local/$DRAINQ_IMAGE/" >"$handler/Dockerfile"
  printf '#!/bin/sh\necho small "$@"\n' | install -m 755 /dev/stdin "$handler/thumbnail.sh"
  documented docs/deploying.md 'image: thumbnailer' | sed "s/thumbnailer/$DRAINQ_IMAGE-handler/" >"$handler/override.yml"
  COMPOSE_FILE+=:$handler/override.yml
  follow 'docker build --tag'
  expect output "$(drainq submit thumbs cat.jpg --wait)" "small cat.jpg"
}

# It ends by taking the stack down.
the_tour_deploys_and_rolls() { quietly tests/docs/tour.py compose "${compose_command[@]}"; }
