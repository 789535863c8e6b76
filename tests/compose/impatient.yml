services:
  consumer:
    environment:
      DRAINQ_GRACE: 100ms
