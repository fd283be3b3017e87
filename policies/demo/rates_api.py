"""The demo's exchange-rate API: `GET /v1/rates/BASE`, for callers with its token."""

import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from hmac import compare_digest
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

# Plausible, but made up.
PER_EURO = {
    "EUR": 1.0,
    "USD": 1.08,
    "GBP": 0.85,
    "JPY": 163.0,
    "SEK": 11.4,
    "CHF": 0.95,
    "CAD": 1.48,
    "PLN": 4.31,
}


class RatesApi(ThreadingHTTPServer):
    def __init__(self, token: str, address: tuple[str, int] = ("127.0.0.1", 0)) -> None:
        super().__init__(address, _Handler)
        self.authorization = f"Bearer {token}".encode()
        self.connection_count = 0

    def get_request(self) -> tuple[socket.socket, object]:
        self.connection_count += 1
        return super().get_request()


class _Handler(BaseHTTPRequestHandler):
    server: RatesApi

    def do_GET(self) -> None:
        folder, _, base = self.path.rpartition("/")
        if not compare_digest(self.headers.get("Authorization", "").encode(), self.server.authorization):
            self.reply(HTTPStatus.UNAUTHORIZED, {"error": "a valid token is needed"})
        elif folder != "/v1/rates" or base not in PER_EURO:
            self.reply(HTTPStatus.NOT_FOUND, {"error": "no such currency"})
        else:
            rates = [{"currency": name, "rate": rate / PER_EURO[base]} for name, rate in PER_EURO.items()]
            self.reply(HTTPStatus.OK, {"base": base, "rates": rates})

    def reply(self, status: HTTPStatus, document: object) -> None:
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """The demo tells its own story."""


@contextmanager
def serving(token: str) -> Iterator[RatesApi]:
    with RatesApi(token) as api:
        Thread(target=api.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield api
        finally:
            api.shutdown()
