# A handler that records each start, and is slow for as long as the file `slow` exists.
services:
  consumer:
    command:
      - drainq-consumer
      - demo
      - -j
      - "2"
      - --
      - sh
      - -c
      - |
        echo "$$1" >>/record/starts
        if test -e /record/slow; then sleep 2; fi
        while test -e /record/hold; do sleep 0.1; done
        echo "done $$1"
      - sh
      - "{}"
    volumes:
      - ${TEST_RECORD}:/record
