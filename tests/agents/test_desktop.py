"""What needs the user's desktop or keys gives a denial that names the way, and works that way."""

from __future__ import annotations

import os
import secrets
import shlex
import subprocess
import threading
import unittest
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer
from typing import Any

from world import VETTO, World


class EmptyEngine(BaseHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        """Keep the tests' output free of request lines."""

    def do_GET(self) -> None:
        self.do_HEAD()
        self.wfile.write(b"[]")

    def do_HEAD(self) -> None:
        self.send_response(200)
        self.end_headers()


class Allowing(World):
    def follow_the_denial(self, script: str, result: str) -> None:
        """`script` gives `result` outside, and inside once the first alarm's options are given."""
        script = f"({script}) 2>&1 || true"
        self.assertIn(result, self.shell(script))
        self.assertNotIn(result, self.inside("bash", "-c", script))
        denials = [event["meta"] for event in self.events() if event.get("decision") == "deny"]
        options = shlex.split(next(it["fix"] for it in denials if not it.get("expected")))
        self.assertIn(result, self.outside(VETTO, "run", *options, "--", "bash", "-c", script))
        self.assertEqual(self.alarms(), [])

    def with_display(self) -> None:
        self.env["XAUTHORITY"] = cookies = str(self.root / "cookies")
        add = f"touch {cookies}; xauth add {{}} . {secrets.token_hex(16)}"
        self.shell(add.format(":0"))
        server = self.enterContext(
            subprocess.Popen(
                ["Xvfb", "-displayfd", "1", "-auth", cookies, "-nolisten", "tcp", "-noreset"],
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
            )
        )
        self.addCleanup(server.terminate)
        assert server.stdout
        self.env["DISPLAY"] = f":{server.stdout.readline().strip()}"
        self.shell(add.format("$DISPLAY"))

    def test_an_image_on_the_clipboard(self) -> None:
        self.with_display()
        xclip = "xclip -selection clipboard -t image/png"
        self.shell(f"echo pixels | {xclip} >/dev/null 2>&1")
        self.follow_the_denial(f"{xclip} -o", "pixels")

    def test_an_editor_with_a_window(self) -> None:
        self.with_display()
        wait = "until xwininfo -name xedit || ! kill -0 $!; do sleep 0.1; done"
        self.follow_the_denial(f"xedit notes.txt & {wait}; kill $!", "Window id")

    @unittest.skipUnless(os.access("/dev/fuse", os.W_OK), "this user cannot open /dev/fuse")
    def test_a_device(self) -> None:
        self.follow_the_denial("exec 3<>/dev/fuse && echo opened", "opened")

    def test_gh(self) -> None:
        self.follow_the_denial("gh auth token --hostname example.com", self.secrets[0])

    def test_signing_with_ssh(self) -> None:
        self.shell("ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/sign")
        self.shell("git config gpg.format ssh; git config user.signingkey '~/.ssh/sign.pub'")
        self.signs()

    def test_signing_with_an_ssh_agent(self) -> None:
        self.env["SSH_AUTH_SOCK"] = str(self.root / "agent")
        self.shell("ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/sign")
        pid = self.shell('eval "$(ssh-agent -s -a $SSH_AUTH_SOCK)" >&2; echo $SSH_AGENT_PID')
        self.addCleanup(self.shell, f"kill {pid}")
        self.shell("ssh-add ~/.ssh/sign; rm ~/.ssh/sign")
        self.shell("git config gpg.format ssh; git config user.signingkey '~/.ssh/sign.pub'")
        self.signs()

    def test_signing_with_gnupg(self) -> None:
        self.addCleanup(self.shell, "gpgconf --kill all")
        self.shell("gpg --batch --passphrase '' --quick-gen-key 'Test <test@example.com>' ed25519")
        self.signs()

    def signs(self) -> None:
        commit = "git commit -qS --allow-empty -m signed && git cat-file commit HEAD"
        self.follow_the_denial(commit, "gpgsig")

    def test_docker(self) -> None:
        engine = self.enterContext(
            ThreadingUnixStreamServer(str(self.root / "engine"), EmptyEngine)
        )
        threading.Thread(target=engine.serve_forever, daemon=True).start()
        self.addCleanup(engine.shutdown)
        self.env["DOCKER_HOST"] = f"unix://{self.root}/engine"
        self.write("~/.docker/config.json", {})
        self.follow_the_denial("docker ps", "CONTAINER ID")


class AllowingWithoutMounts(Allowing):
    tier = "fs-only"
