#!/bin/sh
# Records each start, and takes as long as the files in /record say. Version 42 is broken.
case $DRAINQ_RELEASE in thumbs-v42-*) exit 1 ;; esac
echo "$1" >>/record/starts
if test -e /record/slow; then sleep 0.2; fi
while test -e /record/hold; do sleep 0.1; done
echo "done $1"
