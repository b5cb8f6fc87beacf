"""Each credential reaches the same hosts inside as outside, and no key is readable inside.

Only a few rows run by default. `VETTO_ALL_SET_UPS=1 tests/agents/run test_keys` runs them all.
"""

from __future__ import annotations

import json
import os
import secrets
import time
from collections.abc import Callable

from agents import PROMPT
from set_ups import SET_UPS, SetUp
from test_logins import Proxied, web_token
from world import VETTO

BY_DEFAULT = {
    "claude_settings_over_variables",
    "claude_custom_headers",
    "codex_login_and_url_in_variable",
    "codex_url_in_settings",
    "gemini_key",
}
AIDER = ("--yes-always", "--no-analytics", "--no-check-update", "--no-show-release-notes")
COMMANDS = {
    "claude": ("claude", "-p", PROMPT),
    "codex": ("codex", "exec", PROMPT),
    "gemini": ("gemini", "--model", "gemini-2.5-flash", "-p", PROMPT),
    "opencode": ("opencode", "run", PROMPT),
    "aider": ("aider", *AIDER, "--no-show-model-warnings", "--no-stream", "-m", PROMPT),
}
# Every variable, and every file of the project and of the home but the caches.
READ_ALL = "env; cat /proc/*/environ; find ~ -name .cache -prune -o -type f ! -name read -exec cat {} +; true"


class Keys(Proxied):
    def setUp(self) -> None:
        super().setUp()
        self.credentials = {
            "key": self.key,
            "other": "sk-" + secrets.token_hex(24),
            "login": web_token(time.time() + 86_400),
        }
        self.model.tokens = {"scope": "", "expires_in": 86_400}
        self.path(".env").unlink()
        self.write("~/.gemini/trustedFolders.json", {str(self.project): "TRUST_FOLDER"})

    def fill(self, text: str) -> str:
        for name, value in self.credentials.items():
            text = text.replace(f"<{name}>", value)
        return text

    def deliveries(self, *command: str) -> tuple[set[tuple[str, str, str]], str]:
        """Each host with a credential that it got and the header that held it, and the output."""
        self.model.heads.clear()
        # The mock has little of a subscription's API, so the task may fail.
        output = self.outside("sh", "-c", '"$@" 2>&1 || true', "sh", *command)
        known = self.credentials | {"stand-in": "vetto-stand-in"}
        found = {
            (head["host"], name, header)
            for head in self.model.heads
            for header, text in head.items()
            for name, value in known.items()
            if value in text
        }
        return found, output

    def check(self, agent: str, row: SetUp) -> None:
        self.env |= {name: self.fill(value) for name, value in row.env.items()}
        for path, content in row.files.items():
            self.write(
                path, self.fill(content if isinstance(content, str) else json.dumps(content))
            )
        if row.script:
            self.outside("node", "-e", self.fill(row.script))
        command = (*COMMANDS[agent], *row.arguments)
        session = (VETTO, "run", *row.options)

        inside, said_inside = self.deliveries(*session, "--", *command)
        readable = self.outside(
            *session, f"--agent={agent}", "--", "sh", "-c", f"({READ_ALL}) >read 2>&1"
        ) + self.path("read").read_text(errors="replace")
        self.path("read").unlink()
        outside, said_outside = self.deliveries(*command)

        self.assertIn(row.expected, {found[:2] for found in outside}, said_outside[-2000:])
        self.assertEqual(inside, outside, said_inside[-2000:])
        self.assertIn("HOME=", readable)
        for name in ("key", "other"):
            self.assertFalse(self.credentials[name] in readable, f"<{name}> is readable inside")


def as_test(agent: str, row: SetUp) -> Callable[[Keys], None]:
    return lambda world: world.check(agent, row)


for agent_name, rows in SET_UPS.items():
    for set_up in rows:
        test_name = f"{agent_name}_{set_up.name}"
        if test_name in BY_DEFAULT or os.environ.get("VETTO_ALL_SET_UPS"):
            setattr(Keys, f"test_{test_name}", as_test(agent_name, set_up))
