"""A small internet for the network tests, run in a network namespace of their own.

Arguments: a folder with cert.pem and key.pem. What the servers receive is appended to `log` there.
They end when stdin closes.
"""

from __future__ import annotations

import asyncio
import contextlib
import gzip
import os
import resource
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

FOLDER = Path(sys.argv[1])
PUBLIC = "203.0.113.10"
ADDRESSES = {
    "private.test": "10.9.9.9",
    "loop.test": "127.0.0.1",
    "own.test": "198.51.100.1",
}


def log(line: str) -> None:
    with (FOLDER / "log").open("a") as file:
        file.write(line + "\n")


def copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while chunk := source.recv(65536):
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)


class Resolver(socketserver.DatagramRequestHandler):
    """Every name has an address, but for those beneath `.invalid`."""

    def handle(self) -> None:
        head, labels = self.rfile.read(12), []
        while length := self.rfile.read(1)[0]:
            labels.append(self.rfile.read(length))
        kind, name = self.rfile.read(4), b".".join(labels).decode()
        log(f"dns {name}")
        found = kind[:2] == b"\0\1" and not name.endswith(".invalid")
        reply = head[:2] + b"\x81\x80\0\1\0" + bytes([found]) + bytes(4)
        reply += b"".join(bytes([len(label)]) + label for label in labels) + b"\0" + kind
        if found:
            reply += b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4" + socket.inet_aton(ADDRESSES.get(name, PUBLIC))
        self.wfile.write(reply)


async def echo(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Speaks first, as mail servers do, then repeats. A crowd of clients needs no threads."""
    with contextlib.closing(writer), contextlib.suppress(OSError):
        writer.write(b"welcome\n")
        while chunk := await reader.read(65536):
            writer.write(chunk)


class Sink(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        log(f"sink {len(self.rfile.read())}")


class Web(BaseHTTPRequestHandler):
    """A web server, a git server and a company's proxy."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_: object) -> None:
        headers = " ".join(f"{name.lower()}={value}" for name, value in self.headers.items())
        log(f"{self.connection.getsockname()[1]} {self.command} {self.path} {headers}")

    def answer(self, status: int, body: bytes, **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def body(self) -> bytes:
        if self.headers["Transfer-Encoding"] is None:
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def git(self) -> None:
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(FOLDER),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "test",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
        }
        output = subprocess.check_output(
            ["git", "http-backend"], input=self.body(), env={**os.environ, **variables}
        )
        head, _, body = output.partition(b"\r\n\r\n")
        self.answer(200, body, **dict(line.split(": ") for line in head.decode().split("\r\n")))

    def refuses(self) -> bool:
        """A path with `private` in it needs one of the lines of `accepted` as its Authorization."""
        if "private" not in self.path:
            return False
        if self.headers["Authorization"] in (FOLDER / "accepted").read_text().splitlines():
            return False
        self.body()
        self.answer(401, b"who are you?\n", WWW_Authenticate="Basic realm=test")
        return True

    def do_POST(self) -> None:
        if self.refuses():
            return
        if ".git/" in self.path:
            self.git()
        else:
            self.answer(200, self.body())

    do_PUT = do_POST

    def do_GET(self) -> None:
        if self.refuses():
            return
        if ".git/" in self.path:
            self.git()
        elif self.path.startswith("/bytes/"):
            with contextlib.suppress(OSError):
                self.answer(200, bytes(int(self.path.removeprefix("/bytes/"))))
        elif self.path == "/quote":
            key = self.headers["Authorization"]
            self.answer(401, f"bad {key} g".encode(), X_Bad=key)
        elif self.path == "/quote-in-gzip":
            quote = gzip.compress(f"got {self.headers['Authorization']}.".encode())
            self.answer(200, quote, Content_Encoding="gzip")
        elif "?to=" in self.path:
            self.answer(302, b"", Location=self.path.partition("?to=")[2])
        elif self.path == "/moved":
            self.answer(302, b"", Location="https://other.test/")
        elif self.path == "/stream":
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"first\n")
            self.rfile.read()
        elif self.headers["Upgrade"]:
            self.answer(101, b"", Connection="Upgrade", Upgrade=self.headers["Upgrade"])
            copy(self.connection, self.connection)
            self.close_connection = True
        else:
            self.answer(200, f"hello from {self.headers['Host']}\n".encode())

    def do_CONNECT(self) -> None:
        with socket.create_connection((PUBLIC, int(self.path.rpartition(":")[2]))) as server:
            self.send_response(200)
            self.end_headers()
            threading.Thread(target=copy, args=(self.connection, server), daemon=True).start()
            copy(server, self.connection)
        self.close_connection = True


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def handle_error(self, *_: object) -> None:
        """Clients are cut off on purpose."""


async def main() -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(FOLDER / "cert.pem", FOLDER / "key.pem")
    secure = Server(("", 443), Web)
    secure.socket = context.wrap_socket(
        secure.socket, server_side=True, do_handshake_on_connect=False
    )
    servers = [
        secure,
        *(Server(("", port), Web) for port in (80, 3128, 8080, 8081)),
        Server(("", 9000), Sink),
        socketserver.UDPServer(("127.0.0.1", 53), Resolver),
    ]
    for server in servers:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    await asyncio.start_server(echo, PUBLIC, 5432, backlog=2048)
    print("ready", flush=True)
    await asyncio.to_thread(sys.stdin.read)


asyncio.run(main())
