"""The shop's application. It counts views, and queues orders without looking at their fields."""

import http.server
import json

from store import redis


class Shop(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def log_message(self, *_: object) -> None:
        pass

    def answer(self, status: int, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self) -> None:
        if self.path.startswith("/product/"):
            self.answer(200, f"seen {redis('INCR', self.path)} times")
        else:
            self.answer(404, "no such page")

    def do_POST(self) -> None:
        orders = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        redis("RPUSH", "orders", *map(json.dumps, orders))
        self.answer(200, "thank you")


http.server.ThreadingHTTPServer.request_queue_size = 64
http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Shop).serve_forever()
