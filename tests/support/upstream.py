"""An HTTP server on loopback that plays a source's API and records what reaches it."""

import json
import socket
import ssl
import subprocess
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.received = Request(self.command, self.path, self.headers, body)
        self.server.requests.append(self.received)
        route = self.server.routes.get(self.path.partition("?")[0])
        if route:
            route(self)
        else:
            self.reply({"error": "no such route"}, status=404)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def reply(self, body, status=200, headers=None):
        payload = body if isinstance(body, bytes) else json.dumps(body).encode()
        fields = {"Content-Type": "application/json", "Content-Length": len(payload)} | (headers or {})
        self.send_response(status)
        for name, value in fields.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(payload)

    def hang_up_after(self, data):
        """Sends these bytes in place of a reply."""
        self.wfile.write(data)
        self.close_connection = True

    def log_message(self, *_):
        pass


class Upstream(ThreadingHTTPServer):
    """`routes` maps a path to a function of the handler, which has `received`, `reply` and `wfile`."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes, self.requests, self.connections = {}, [], 0
        self.url = f"http://127.0.0.1:{self.server_port}"

    def serve(self, path, body, status=200, headers=None):
        self.routes[path] = lambda handler: handler.reply(body, status, headers)

    def source(self, endpoints, **more):
        """This server as a source in a policy."""
        allowed = {"type": "http", "base_url": self.url, "allow_private_addresses": True}
        return allowed | {"endpoints": endpoints} | more

    def verify_request(self, *_):
        self.connections += 1
        return True

    def handle_error(self, *_):
        """The gateway hangs up on purpose in many tests."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def make_certificate(path, kind="ec -pkeyopt ec_paramgen_curve:P-256", subject="IP:127.0.0.1"):
    """It is self-signed, and its key lies beside it, with the suffix .key."""
    request = f"openssl req -x509 -newkey {kind} -nodes -days 2"
    names = ["-subj", f"/CN={path.stem}", "-addext", f"subjectAltName={subject}"]
    files = ["-keyout", path.with_suffix(".key"), "-out", path]
    subprocess.run([*request.split(), *names, *files], check=True, capture_output=True)
    return path


class TlsUpstream(Upstream):
    """Serves HTTPS with a new self-signed certificate for `subject`, which it writes to `certificate`."""

    def __init__(self, certificate, subject="IP:127.0.0.1"):
        super().__init__()
        self.url = self.url.replace("http:", "https:")
        self.certificate = make_certificate(certificate, subject=subject)
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(certificate, certificate.with_suffix(".key"))

    def finish_request(self, request, client_address):
        with self.context.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, client_address)
