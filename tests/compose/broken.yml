services:
  consumer:
    command: [drainq-consumer, demo, --, no-such-handler]
