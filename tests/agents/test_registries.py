"""Package managers install from an allowed host, and the next session finds the download cached."""

from __future__ import annotations

import functools
import hashlib
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import projects
from comparison import Developer
from world import VETTO


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        """Keep the tests' output free of request lines."""

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "max-age=600")
        super().end_headers()


class Installing(Developer):
    def setUp(self) -> None:
        super().setUp()
        handler = functools.partial(Quiet, directory=str(self.path("~/served")))
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        self.port = server.server_port
        self.registry = f"http://127.0.0.1:{self.port}"

    def install(self, online: str, offline: str) -> None:
        """Both scripts must print the package's greeting. Only the first may reach the registry."""
        before = self.home_listing()
        output = self.outside(
            VETTO, "run", "--host-port", str(self.port), "--", "bash", "-ec", online
        )
        self.assertIn("greetings", output)
        self.assertEqual(self.alarms(), [])
        self.assertIn("greetings", self.inside("bash", "-ec", offline))
        self.assertEqual(self.alarms(), [])
        self.assertEqual(self.home_listing(), before)

    def serve_wheel(self) -> None:
        self.path("~/served/hi").mkdir(parents=True)
        with zipfile.ZipFile(self.path("~/served/hi/hi-1-py3-none-any.whl"), "w") as wheel:
            wheel.writestr("hi.py", "print('greetings')")
            wheel.writestr(
                "hi-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: hi\nVersion: 1\n"
            )
            wheel.writestr("hi-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr("hi-1.dist-info/RECORD", "")

    def test_npm(self) -> None:
        package = {"name": "hi", "version": "1.0.0"}
        self.write("~/served/package/package.json", package)
        self.write("~/served/package/index.js", "console.log('greetings')")
        self.shell("cd ~/served; tar -czf hi.tgz package")
        version = package | {"dist": {"tarball": f"{self.registry}/hi.tgz"}}
        self.write("~/served/hi", {"name": "hi", "versions": {"1.0.0": version}})
        self.write(
            "~/.npmrc", f"registry={self.registry}\n//elsewhere/:_authToken={self.secrets[0]}\n"
        )
        use = "; node -e 'require(`hi`)'"
        self.install("npm install --no-audit hi" + use, "npm ci --offline" + use)

    def test_uv(self) -> None:
        self.serve_wheel()
        self.write("~/.config/uv/uv.toml", f'index-url = "{self.registry}"\n')
        script = "uv venv --clear; uv pip install {} hi; .venv/bin/python -m hi"
        self.install(script.format(""), script.format("--offline"))

    def test_pip(self) -> None:
        self.serve_wheel()
        # pip caches what comes by plain HTTP only from a trusted host, and never an index.
        settings = f"[global]\nindex-url = {self.registry}\ntrusted-host = 127.0.0.1\n"
        self.write("~/.config/pip/pip.conf", settings)
        script = (
            "rm -rf lib; python3 -m venv .venv; .venv/bin/pip install -t lib {}; python3 lib/hi.py"
        )
        self.install(
            script.format("hi"), script.format(f"{self.registry}/hi/hi-1-py3-none-any.whl")
        )

    def test_cargo(self) -> None:
        projects.rustup(self)
        manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
        self.write("~/served/hi-1.0.0/Cargo.toml", manifest.format("hi"))
        self.write("~/served/hi-1.0.0/src/lib.rs", 'pub fn hi() { println!("greetings") }')
        self.shell("cd ~/served; tar -czf hi.crate hi-1.0.0")
        digest = hashlib.sha256(self.path("~/served/hi.crate").read_bytes()).hexdigest()
        self.write(
            "~/served/2/hi",
            {"name": "hi", "vers": "1.0.0", "deps": [], "features": {}, "cksum": digest},
        )
        self.write("~/served/config.json", {"dl": self.registry + "/{crate}.crate"})
        mirror = f'[source.mirror]\nregistry = "sparse+{self.registry}/"\n'
        self.write("~/.cargo/config.toml", mirror + '[source.crates-io]\nreplace-with = "mirror"\n')
        self.path("~/.cargo/registry").mkdir()
        self.write("Cargo.toml", manifest.format("app") + '[dependencies]\nhi = "1"\n')
        self.write("src/main.rs", "fn main() { hi::hi() }")
        self.install("cargo run", "cargo clean; cargo run --offline")


class InstallingWithoutMounts(Installing):
    tier = "fs-only"
