"""Each trial starts what it needs, measures it once, and checks the results."""
