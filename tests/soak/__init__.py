"""A steady, mixed load on real processes, under which nothing may be refused, be lost or grow."""
