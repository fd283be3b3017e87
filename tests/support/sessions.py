"""A session of a test's gateway."""

from urllib.parse import quote

from support.gateway import KEY


class Session:
    def __init__(self, gateway, keep="variables", key=KEY, **terms):
        reply = gateway.call("POST", "/v1/sessions", {"keep": keep, **terms}, key)
        assert reply.status == 201, reply.body
        self.gateway, self.key, self.id = gateway, key, reply.json["id"]
        self.path = f"/v1/sessions/{self.id}"

    def run(self, code, status="ok", **fields):
        return self.gateway.run(code, status, session_id=self.id, key=self.key, **fields)

    def result(self, code, **fields):
        return self.run(code, **fields)["result"]

    def file(self, method, name, body=None):
        headers = {"Content-Type": "application/octet-stream"}
        return self.gateway.call(method, f"{self.path}/files/{quote(name)}", body, self.key, headers)

    def names(self):
        return [
            file["name"]
            for file in self.gateway.call("GET", f"{self.path}/files", key=self.key).json["files"]
        ]

    def close(self):
        return self.gateway.call("DELETE", self.path, key=self.key)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
