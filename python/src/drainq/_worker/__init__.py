"""The process that drainq-consumer runs, and the commands that start it."""
