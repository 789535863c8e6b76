#!/bin/sh
# Map and reduce: adds up the words of all the files in a folder. One script is all three handlers.
#
#   drainq-consumer split,count,sum -- examples/word_total.sh {} &
#   drainq results --wait "$(drainq submit split docs --wait)"
set -eu

case $DRAINQ_QUEUE in
  split)
    # Any job may run again. Batches named after this job, with --resume, are added only once; for
    # that the input must come in the same order each time.
    counts=counts-$DRAINQ_JOB_ID total=total-$DRAINQ_JOB_ID
    find "$1" -type f -print0 | sort -z | drainq submit count --null --batch "$counts" --resume >&2
    drainq submit sum --after-batch "$counts" --with-results --batch "$total" --resume "$1" >&2
    echo "$total"
    ;;
  count)
    wc -w <"$1"
    ;;
  sum)
    # A line for each job of the batch. jq reads them one at a time, however many there are.
    jq -n 'reduce (inputs | .output | tonumber) as $words (0; . + $words)' "$DRAINQ_RESULTS"
    ;;
esac
