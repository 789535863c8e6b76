# Jobs that take long enough to outlast a roll, and that fail in an image with a broken sha256sum.
services:
  consumer:
    command: [drainq-consumer, demo, -j, "4", --, sh, -c, "sha256sum && sleep 0.2"]
