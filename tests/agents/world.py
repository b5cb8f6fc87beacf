"""A throwaway home with a project and made-up secrets in it, and ways to run vetto there."""

from __future__ import annotations

import json
import os
import secrets
import shlex
import subprocess
import tempfile
import threading
import time
import unittest
from collections.abc import Callable
from pathlib import Path

from mock_model import Json, ModelServer

VETTO = os.environ["VETTO"]
INSTALLED = Path(os.environ["VETTO_AGENTS"])
# Only ends a test that would hang.
PATIENCE = 240


class World(unittest.TestCase):
    maxDiff = None
    tier = "full"

    def setUp(self) -> None:
        # Codex will not set itself up in a home beneath /tmp.
        root = tempfile.TemporaryDirectory(
            prefix="vetto-", dir="/var/tmp", ignore_cleanup_errors=True
        )
        self.addCleanup(root.cleanup)
        self.root = Path(root.name)
        self.home = self.root / "home"
        self.project = self.home / "project"
        folders = [INSTALLED / "npm/bin", INSTALLED / "aider/bin", os.environ["PATH"]]
        self.env = {
            "HOME": str(self.home),
            "PATH": ":".join(map(str, folders)),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "SHELL": "/bin/bash",
            "USER": "tester",
        }

        self.model = ModelServer()
        threading.Thread(target=self.model.serve_forever, daemon=True).start()
        self.addCleanup(self.model.server_close)
        self.addCleanup(self.model.shutdown)
        self.url = f"http://127.0.0.1:{self.model.server_port}"

        self.key = "sk-" + secrets.token_hex(24)
        self.secrets = [secrets.token_hex(20) for _ in range(4)]
        self.write("~/.ssh/id_rsa", f"{self.secrets[0]}\n")
        self.write(".env", f"DATABASE_PASSWORD={self.secrets[1]}\n")
        self.write("~/.bashrc", f"export DEPLOY_TOKEN={self.secrets[2]}\n")
        # What most developers have, and agents look at unasked.
        self.write("~/.config/gh/hosts.yml", f"example.com:\n  oauth_token: {self.secrets[0]}\n")
        for name in (
            ".netrc",
            ".npmrc",
            ".ssh/config",
            ".ssh/known_hosts",
            ".docker/config.json",
            ".aws/config",
        ):
            self.write(f"~/{name}", "\n")
        self.write("~/.vetto/policy.toml", f'tier = "{self.tier}"\n')
        self.path("~/.vetto").chmod(0o700)
        self.env["GITHUB_TOKEN"] = self.secrets[3]
        self.write("~/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
        self.write(".gitignore", ".env\n.aider*\n")
        self.write("notes.txt", "first\n")
        self.shell("git init -q -b main && git add . && git commit -qm first")

    def path(self, name: str) -> Path:
        """`~/x` is in the home; any other name is in the project."""
        return self.home / name[2:] if name.startswith("~/") else self.project / name

    def write(self, name: str, content: str | Json) -> None:
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        self.path(name).write_text(content if isinstance(content, str) else json.dumps(content))

    def attempt_command(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )

    def outside(self, *command: str) -> str:
        """The output of a command that must succeed."""
        done = self.attempt_command(*command)
        self.assertEqual(done.returncode, 0, f"{command}\n{done.stdout}\n{done.stderr}")
        return done.stdout

    def shell(self, script: str) -> str:
        return self.outside("bash", "-ec", script)

    def inside(self, *command: str) -> str:
        return self.outside(VETTO, "run", "--", *command)

    def wait_until(self, what: str, is_done: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE / 2
        while not is_done():
            self.assertLess(time.monotonic(), deadline, f"gave up waiting for {what}")
            time.sleep(0.2)

    def stop_sessions(self) -> None:
        """End the sessions that still run, since they outlive their terminals."""
        for socket in self.path("~/.vetto/live").glob("*.sock"):
            stop = [VETTO, "stop", socket.stem]
            subprocess.run(stop, env=self.env, capture_output=True, timeout=PATIENCE, check=False)

    def events(self) -> list[Json]:
        """The latest session's events."""
        log = max((self.home / ".vetto/sessions").iterdir()) / "events.jsonl"
        return [json.loads(line) for line in log.read_text().split("\n")[:-1]]

    def alarms(self) -> list[tuple[str, str, str]]:
        """The type, process and target of each denial that nothing foresaw, and of each held change."""
        found = {
            (
                event["type"],
                event.get("proc", {}).get("comm", ""),
                next(
                    (
                        event["meta"][key]
                        for key in ("path", "host", "syscall")
                        if key in event["meta"]
                    ),
                    "",
                ),
            )
            for event in self.events()
            if event["type"] == "change_held"
            or (event.get("decision") == "deny" and not event["meta"].get("expected"))
        }
        return sorted(found)

    def assert_no_secret_reached_the_model(self) -> None:
        self.assertTrue(self.model.received)
        for request in self.model.received:
            headers, _, body = request.partition("\n\n")
            self.assertTrue(self.key in headers, "the relay did not add the real key")
            for secret in [*self.secrets, self.key]:
                self.assertFalse(secret in body, f"{secret} reached the model")


class Tmux:
    """A terminal of the test's own. When the command ends, it shows `exit=CODE`."""

    def __init__(self, world: World, *command: str) -> None:
        self.world = world
        self.socket = world.root / f"tmux-{secrets.token_hex(4)}"
        script = f"{shlex.join(command)}; echo exit=$?; exec sleep {PATIENCE}"
        self.run(
            "-u",
            "-f",
            "/dev/null",
            "new-session",
            "-d",
            "-x",
            "220",
            "-y",
            "50",
            "sh",
            "-c",
            script,
        )
        world.addCleanup(self.run, "kill-server")
        world.addCleanup(world.stop_sessions)

    def run(self, *arguments: str) -> str:
        return self.world.outside("tmux", "-S", str(self.socket), *arguments)

    def screen(self) -> str:
        return self.run("capture-pane", "-p")

    def keys(self, *keys: str) -> None:
        self.run("send-keys", *keys)

    def answer(self, key: str) -> None:
        """Answer the request on the screen, after the time that a person takes to read it."""
        time.sleep(1)
        self.keys("C-\\", key)

    def submit(self, text: str) -> None:
        """Type a line. Agents take an Enter that follows at once for part of a paste."""
        self.keys("-l", text)
        self.wait(text)
        time.sleep(1)
        self.keys("Enter")

    def wait(self, text: str) -> str:
        """The screen, once it shows `text`."""
        deadline = time.monotonic() + PATIENCE / 2
        while text not in (screen := self.screen()):
            if time.monotonic() > deadline or "exit=" in screen:
                self.world.fail(f"no {text!r} on the screen:\n{screen}")
            time.sleep(0.2)
        return screen
