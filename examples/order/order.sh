#!/bin/sh -e
receipt=$(drainq step charge --undo refunds -- ./charge.sh "$1")  # runs once, or prints what it printed
drainq step cool-off --sleep "${COOL_OFF:-1h}"                    # holds no slot
answer=$(drainq step approval --signal approved --timeout 7d)     # nor does this
[ "$answer" = yes ] || exit 65                                    # a job that fails is refunded
drainq submit shipping "$receipt" --step ship --wait              # a child job
