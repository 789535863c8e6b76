#!/bin/sh -e
# Stands for a payment service. Like a real one it drops a repeat by its key, so that an order is
# charged once even if this is cut short and runs again.
mkdir -p charges
[ -s "charges/$DRAINQ_STEP_KEY" ] || echo "order $1" >"charges/$DRAINQ_STEP_KEY"
echo "$DRAINQ_STEP_KEY"
