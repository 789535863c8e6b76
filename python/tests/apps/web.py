import os

from sample import add

add.submit(0, 0)  # So the workers are forked from a process with an open connection.


def application(environ, start_response):
    start_response("200 OK", [])
    return [b"%d %d" % (os.getpid(), add.submit(int(environ["QUERY_STRING"]), 0).result())]
