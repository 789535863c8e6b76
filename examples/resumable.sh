#!/bin/sh
# A long job that survives deploys: it takes as many steps as the payload says, and saves its place
# after each. Stop its consumer halfway and start another to see it carry on.
#
#   drainq-consumer steps --grace 1s -- examples/resumable.sh {}
#   drainq submit steps 80 --wait
set -eu

steps=$1
step=0
if [ -f "$DRAINQ_CHECKPOINT" ]; then
  step=$(cat "$DRAINQ_CHECKPOINT")
fi

while [ "$step" -lt "$steps" ]; do
  step=$((step + 1))

  # The work. An interrupted step is taken again, so it must be safe to repeat.
  echo "$step" >>"steps-$DRAINQ_JOB_ID.log"
  sleep "${STEP_SECONDS:-1}"

  # A rename, so that half a checkpoint is never seen.
  echo "$step" >"$DRAINQ_CHECKPOINT.new"
  mv "$DRAINQ_CHECKPOINT.new" "$DRAINQ_CHECKPOINT"
done
echo "finished $steps steps"
