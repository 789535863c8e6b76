"""Calls to the test's API server, and a server for its calls back. cluster.sh sets the variables."""

import json
import os
import ssl
import urllib.error
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

WORK = Path(os.environ["TEST_WORK"])
CERTIFICATE = WORK / "certificates/apiserver.crt"
opener = urllib.request.build_opener(
    urllib.request.ProxyHandler({}),
    urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=CERTIFICATE)),
)


def call(method, path, body=None):
    """The answer, or None if the object is gone or has been replaced."""
    kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
    request = urllib.request.Request(
        os.environ["TEST_API"] + path,
        method=method,
        data=body and json.dumps(body).encode(),
        headers={"Authorization": "Bearer " + os.environ["TEST_TOKEN"], "Content-Type": kind},
    )
    try:
        with opener.open(request, timeout=60) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        if error.code in (404, 409):
            return None
        raise RuntimeError(f"{method} {path}: {error.read().decode()}") from error


def server(port, answer):
    """answer(the parts of the path, the query) gives the body of a GET, or None for a 404."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urllib.parse.urlsplit(self.path)
            body = answer(url.path.strip("/").split("/"), dict(urllib.parse.parse_qsl(url.query)))
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *_):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(CERTIFICATE, CERTIFICATE.with_suffix(".key"))
    result = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    result.socket = context.wrap_socket(result.socket, server_side=True)
    return result
