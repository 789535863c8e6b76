"""One run of one job, in a worker or inline in a test. It works on every system."""
