"""A server of OpenAI's chat API on loopback. It looks its translations up, and fails in the ways that a test sets."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice]}, {}


def failure(status, message="", headers=None, **details):
    return status, {"error": {"message": message, **details}}, headers or {}


class ChatServer:
    """`respond(text, body)` may give a response in place of the translation."""

    def __init__(self, translations, key=None):
        self.translations, self.key, self.port = translations, key, 0
        self.respond = lambda text, body: None
        self.bodies, self.authorizations, self.translated = [], [], []
        self.start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    @property
    def model(self):
        return f"{self.url}#a-model"

    def start(self):
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, document, headers = answer(self.path, self.headers["Authorization"], body)
                content = json.dumps(document).encode()
                self.send_response(status)
                for name, value in {"Content-Length": len(content), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self._server = Server(("127.0.0.1", self.port), Handler)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, path, authorization, body):
        self.bodies.append(body)
        self.authorizations.append(authorization)
        if path != "/v1/chat/completions" or body["model"] != "a-model":
            return failure(404, "There is no such model.")
        if self.key and authorization != f"Bearer {self.key}":
            return failure(401, f"Incorrect API key provided: {authorization}")
        text = body["messages"][-1]["content"]
        if response := self.respond(text, body):
            return response
        self.translated.append(text)
        return completion(self.translations.get(text, text))
