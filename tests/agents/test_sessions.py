"""Real agents in sessions that outlive their terminal, and the state that vetto shows for each."""

from __future__ import annotations

import json
import threading
import time

from agents import AIDER, CLAUDE, CODEX, GEMINI, OPENCODE, PROMPT, Agent
from test_agents import Task
from world import PATIENCE, VETTO, Tmux

# Longer than vetto waits before it takes quiet for the end of work.
STEADY = 3.5
SILENT = "until [ -e go ]; do sleep 0.2; done"
SERVER = "python3 -m http.server --bind 127.0.0.1 3000 >/dev/null 2>&1 &"


class States(Task):
    def status(self) -> dict[str, object]:
        (session,) = json.loads(self.outside(VETTO, "ps", "--json"))
        return dict(session)

    def assert_steady(self, state: str, during: str, tmux: Tmux) -> None:
        """The session comes into `state`, and stays in it."""
        deadline = time.monotonic() + PATIENCE / 8
        while self.status()["state"] != state and time.monotonic() < deadline:
            time.sleep(0.2)
        deadline = time.monotonic() + STEADY
        while time.monotonic() < deadline:
            status = self.status()
            self.assertEqual(status["state"], state, f"{during}\n{status}\n{tmux.screen()}")
            time.sleep(0.3)

    def slow_model(self) -> threading.Event:
        """Make the model fall silent in its next answer, until the event is set."""
        self.model.gate = threading.Event()
        self.addCleanup(self.model.gate.set)
        return self.model.gate

    def turns(self, agent: Agent, interrupt: list[str]) -> None:
        gate = self.slow_model()
        tmux = self.interactive(agent, [SILENT, SERVER])
        self.wait_until("a message to the model", lambda: self.model.received)
        self.assert_steady("working", "a slow model", tmux)
        gate.set()
        tmux.wait("sleep")
        self.assert_steady("working", "a long silent command", tmux)
        self.write("go", "")
        tmux.wait("ALL DONE")
        self.assert_steady("waiting", "a dev server that runs", tmux)

        self.path("go").unlink()
        self.model.commands = [SILENT, SERVER, f"touch again; {SILENT}"]
        tmux.submit("once more")
        self.wait_until("the next command", self.path("again").exists)
        self.assert_steady("working", "the next turn", tmux)
        for key in interrupt:
            tmux.keys(key)
            time.sleep(0.3)
        self.assert_steady("waiting", "an interrupt", tmux)

    def dialog(self, agent: Agent, command: tuple[str, ...], question: str) -> None:
        self.model.commands = ['python3 -c \'open("made", "w")\'']
        tmux = Tmux(self, VETTO, "tui", "--", *command)
        tmux.wait(agent.ready)
        self.assert_steady("waiting", "the first prompt", tmux)
        tmux.submit(PROMPT)
        tmux.wait(question)
        self.assert_steady("waiting", "its own permission dialog", tmux)

    def test_claude(self) -> None:
        self.turns(CLAUDE, ["Escape"])

    def test_codex(self) -> None:
        self.turns(CODEX, ["Escape"])

    def test_gemini(self) -> None:
        self.turns(GEMINI, ["Escape"])

    def test_opencode(self) -> None:
        self.turns(OPENCODE, ["Escape", "Escape"])

    def test_aider(self) -> None:
        gate = self.slow_model()
        tmux = self.interactive(AIDER, [])
        self.wait_until("a message to the model", lambda: self.model.received)
        self.assert_steady("working", "a slow model", tmux)
        gate.set()
        # After the answer, aider asks its model for a commit message, and commits.
        tmux.wait("You can use /undo")
        self.assert_steady("waiting", "the next prompt", tmux)

    def test_claude_dialog(self) -> None:
        CLAUDE.set_up(self)
        self.write("~/.claude/settings.json", {"permissions": {"defaultMode": "default"}})
        self.dialog(CLAUDE, ("claude",), "Do you want to proceed")

    def test_codex_dialog(self) -> None:
        CODEX.set_up(self)
        rule = 'prefix_rule(pattern=["python3"], decision="prompt")\n'
        self.write("~/.codex/rules/default.rules", rule)
        self.dialog(CODEX, ("codex", "-a", "on-request"), "Would you like to run")

    def test_gemini_dialog(self) -> None:
        GEMINI.set_up(self)
        self.dialog(GEMINI, ("gemini",), "Allow once")

    def test_opencode_dialog(self) -> None:
        OPENCODE.set_up(self)
        settings = json.loads(self.path("~/.config/opencode/opencode.json").read_text())
        self.write("~/.config/opencode/opencode.json", settings | {"permission": "ask"})
        self.dialog(OPENCODE, ("opencode",), "Permission required")
