"""The two requests of AWS's instance metadata service (version 2) that concern a spot notice, on loopback.

Run as `metadata_stand_in.py PORT FILE`: the notice is the content of FILE, once that exists.
"""

import json
import sys
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


class Metadata(BaseHTTPRequestHandler):
    def do_PUT(self):
        asked = self.path == "/latest/api/token" and "X-aws-ec2-metadata-token-ttl-seconds" in self.headers
        self.answer(200, b"token") if asked else self.answer(400)

    def do_GET(self):
        if self.headers["X-aws-ec2-metadata-token"] != "token":
            self.answer(401)
        elif self.path == "/latest/meta-data/spot/instance-action" and self.server.notice.exists():
            self.answer(200, self.server.notice.read_bytes())
        else:
            self.answer(404)

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def notice_for(seconds):
    end = datetime.now(UTC) + timedelta(seconds=seconds)
    return json.dumps({"action": "terminate", "time": end.strftime("%Y-%m-%dT%H:%M:%SZ")})


def metadata_server(port, notice):
    server = HTTPServer(("127.0.0.1", port), Metadata)
    server.notice = notice
    return server


if __name__ == "__main__":
    metadata_server(int(sys.argv[1]), Path(sys.argv[2])).serve_forever()
