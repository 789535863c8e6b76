#!/bin/sh -e
# The undo of a charge. Its payload is what charge.sh printed.
read -r receipt
mkdir -p refunds
cp "charges/$receipt" refunds/
