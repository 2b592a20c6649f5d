"""Serves a directory on loopback as if it were far away. Prints its port."""

import http.server
import sys
import time
from pathlib import Path

DELAY = 0.020


class Handler(http.server.BaseHTTPRequestHandler):
    """Making a connection and each request take one round trip. Bandwidth is not limited."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self) -> None:
        time.sleep(DELAY)
        super().setup()

    def do_GET(self) -> None:
        time.sleep(DELAY)
        path = Path(sys.argv[1], self.path.lstrip("/"))
        if ".." in path.parts or not path.is_file():
            self.send_error(404)
            return
        self.send_response_only(200)
        self.send_header("Content-Length", str(path.stat().st_size))
        self.end_headers()
        with path.open("rb") as file:
            self.connection.sendfile(file)


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256


if __name__ == "__main__":
    with Server(("127.0.0.1", 0), Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
