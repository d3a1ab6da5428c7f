"""Converts uploads to compressed UTF-8. The scene's flaw is that a name may contain a quote."""

import os
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

LEVEL = 1


class Converter(BaseHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        _, ticket, name = self.path.split("/", 2)
        upload = Path("/srv/docs/in", ticket)
        upload.write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
        command = f"iconv -f latin1 -t utf8 {upload} | gzip -{LEVEL} >'{unquote(name)}.gz'"
        done = subprocess.run(command, shell=True, cwd="/srv/docs/out", stderr=subprocess.DEVNULL)
        self.send_response(500 if done.returncode else 200)
        self.end_headers()


server = ThreadingHTTPServer(("", 8080), Converter)
Path("/run/docs/pid").write_text(str(os.getpid()))
Path("/srv/docs/level").write_text(str(LEVEL))
server.serve_forever()
