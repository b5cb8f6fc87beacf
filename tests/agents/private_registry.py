"""A registry for npm, Python and cargo, and a git server with LFS. It wants a token, over TLS."""

from __future__ import annotations

import base64
import hashlib
import io
import json
import secrets
import ssl
import subprocess
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from world import World

CERTIFICATES = """cd ~; key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
openssl req -x509 $key -keyout ../ca.key -out ca.pem -subj /CN=company -addext keyUsage=keyCertSign
openssl req -x509 $key -keyout ../server.key -out ../server.pem -subj /CN=registry \
    -CA ca.pem -CAkey ../ca.key -addext basicConstraints=CA:FALSE \
    -addext subjectAltName=DNS:localhost"""


def archive(files: dict[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            tar.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Registry

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the tests' output free of request lines."""

    def answer(self, status: int, body: bytes, kind: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Type", kind)
        if status == 401:
            self.send_header("WWW-Authenticate", 'Basic realm="registry"')
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        path, _, query = self.path.replace("%2f", "/").replace("%2F", "/").partition("?")
        files = self.server.files
        if self.headers["Authorization"] not in self.server.accepted:
            self.answer(401, b"{}")
        elif self.command == "PUT":
            files[path] = body
            self.answer(200, b"{}")
        elif path.endswith("/info/lfs/objects/batch"):
            self.lfs_batch(json.loads(body))
        elif path in files:
            self.answer(
                200,
                files[path],
                "text/html" if "/simple/" in path else "application/json",
            )
        elif path.startswith("/team/app.git/") and "/lfs/" not in path:
            self.git(path, query, body)
        else:
            self.answer(404, b"{}")

    do_HEAD = do_POST = do_PUT = do_GET

    def lfs_batch(self, request: dict[str, Any]) -> None:
        """Like some real servers, it hands the client's own credential back for the transfer."""
        for item in request["objects"]:
            href = f"{self.server.url}/team/app.git/info/lfs/objects/{item['oid']}"
            header = {"Authorization": self.headers["Authorization"]}
            item["actions"] = {request["operation"]: {"href": href, "header": header}}
        answer = json.dumps({"objects": request["objects"]})
        self.answer(200, answer.encode(), "application/vnd.git-lfs+json")

    def git(self, path: str, query: str, body: bytes) -> None:
        variables = self.server.world.env | {
            "GIT_PROJECT_ROOT": str(self.server.world.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "me",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
        }
        output = subprocess.check_output(["git", "http-backend"], input=body, env=variables)
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ") for line in head.decode().split("\r\n"))
        self.answer(200, content, headers["Content-Type"])


class Registry(ThreadingHTTPServer):
    """Its certificate is signed by `~/ca.pem`."""

    def __init__(self, world: World) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        world.shell(CERTIFICATES)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(world.root / "server.pem", world.root / "server.key")
        self.socket = context.wrap_socket(
            self.socket, server_side=True, do_handshake_on_connect=False
        )
        self.world = world
        self.address = f"localhost:{self.server_port}"
        self.url = f"https://{self.address}"
        self.token = secrets.token_hex(20)
        self.login = base64.b64encode(f"me:{self.token}".encode()).decode()
        self.accepted = {self.token, f"Bearer {self.token}", f"Basic {self.login}"}
        self.files: dict[str, bytes] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()
        world.addCleanup(self.server_close)
        world.addCleanup(self.shutdown)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients drop their spare connections."""

    def add_npm_package(self, name: str, code: str) -> None:
        package = {"name": name, "version": "1.0.0"}
        packed = archive({"package/package.json": json.dumps(package), "package/index.js": code})
        path = f"/npm/{name}/-/{name.rpartition('/')[2]}-1.0.0.tgz"
        digest = base64.b64encode(hashlib.sha512(packed).digest()).decode()
        version = package | {"dist": {"tarball": self.url + path, "integrity": f"sha512-{digest}"}}
        listing = {
            "name": name,
            "dist-tags": {"latest": "1.0.0"},
            "versions": {"1.0.0": version},
            "time": {"1.0.0": "2020-01-01T00:00:00.000Z"},
        }
        self.files |= {path: packed, f"/npm/{name}": json.dumps(listing).encode()}

    def add_wheel(self, name: str, code: str) -> None:
        packed, file = io.BytesIO(), f"{name}-1-py3-none-any.whl"
        with zipfile.ZipFile(packed, "w") as wheel:
            wheel.writestr(f"{name}.py", code)
            info = f"{name}-1.dist-info"
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")
        self.files[f"/pypi/files/{file}"] = packed.getvalue()
        self.files[f"/pypi/simple/{name}/"] = f'<a href="../../files/{file}">{file}</a>'.encode()

    def add_crate(self, name: str, code: str) -> None:
        """`name` has two letters, which gives its place in the index."""
        manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n'
        packed = archive({f"{name}-1.0.0/Cargo.toml": manifest, f"{name}-1.0.0/src/lib.rs": code})
        digest = hashlib.sha256(packed).hexdigest()
        entry = {
            "name": name,
            "vers": "1.0.0",
            "deps": [],
            "features": {},
            "cksum": digest,
        }
        settings = {"dl": f"{self.url}/cargo/crates", "auth-required": True}
        self.files[f"/cargo/crates/{name}/1.0.0/download"] = packed
        self.files[f"/cargo/index/2/{name}"] = json.dumps(entry).encode()
        self.files["/cargo/index/config.json"] = json.dumps(settings).encode()
