#!/bin/sh
# await-verdict.sh RELEASE SECONDS STRICT START_SECONDS: succeeds if the upgrade may go on.

# The consumer is found through the /tmp that the two containers share. A startup probe would do
# too, but its pod could end only by being deleted, with the log that says why.
deadline=$(($(date +%s) + $4))
until problem=$(drainq-consumer --health); do
  if [ "$(date +%s)" -gt "$deadline" ]; then
    echo "release $1 did not start within $4 s; see the log of the container 'consumer' ($problem)"
    exit 2
  fi
  sleep 0.5
done

code=0
evidence=$(drainq release wait --timeout "$2s" -- "$1" 2>&1) || code=$?
printf '%s\n' "$evidence"
[ "$code" = 4 ] || exit "$code"

# One that holds a job may hang. One that is not on trial was never seen.
if [ "$3" = true ] || ! printf %s "$evidence" | grep -q ' is on trial ' ||
  printf %s "$evidence" | grep -Eq 'on trial .*(: it failed|; it holds) [1-9]'; then
  echo "release $1 is not proven after $2 s; raise trial.seconds, or use 'drainq release accept'"
  exit 4
fi
echo "release $1 had too few jobs for a verdict, and failed none; going on"
