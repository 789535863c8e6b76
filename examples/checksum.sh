#!/bin/sh
# Prints the SHA-256 of the file that the payload names.
#
#   drainq-consumer checksums -- examples/checksum.sh {}
#   drainq submit checksums /etc/passwd --wait
set -eu

if [ ! -f "$1" ]; then
  echo "not a file: $1" >&2
  exit 65 # Another attempt would not help.
fi
sha256sum -- "$1"
