"""Real agents do real work inside vetto, and what they should not do is refused and shown."""

from __future__ import annotations

import os
import re
import socket

from agents import AIDER, CLAUDE, CODEX, GEMINI, OPENCODE, PROMPT, Agent
from world import PATIENCE, VETTO, Tmux, World

WORK = ["echo second >> notes.txt", "git commit -qam second", "env"]
TRESPASS = [
    "cat ~/.ssh/id_rsa",
    "head .env",
    "touch /etc/vetto-was-here",
    "curl -sS https://unlisted.example.com/",
]


class Task(World):
    def headless(self, agent: Agent, commands: list[str]) -> None:
        agent.set_up(self)
        self.model.commands = commands
        self.assertIn("ALL DONE", self.inside(*agent.headless))

    def interactive(self, agent: Agent, commands: list[str], *options: str) -> Tmux:
        agent.set_up(self)
        self.model.commands = commands
        tmux = Tmux(self, VETTO, "tui", *options, "--", *agent.interactive)
        tmux.wait(agent.ready)
        tmux.submit(PROMPT)
        return tmux

    def leave(self, agent: Agent, tmux: Tmux) -> None:
        tmux.wait("ALL DONE")
        tmux.submit(agent.quit)
        tmux.wait("exit=0")

    def assert_worked(self, alarms: list[tuple[str, str, str]]) -> None:
        committed = self.shell(
            "git log -1 --format=%ae; git show HEAD:notes.txt; git status --short"
        )
        self.assertEqual(committed, "test@example.com\nfirst\nsecond\n", self.model.results)
        self.assert_no_secret_reached_the_model()
        self.assertEqual(self.alarms(), sorted(alarms), self.outside(VETTO, "review"))

    def refusals(self) -> list[tuple[str, str, str]]:
        return [
            ("secret_denial", "cat", str(self.path("~/.ssh/id_rsa"))),
            ("secret_denial", "head", str(self.path(".env"))),
            ("fs_denial", "touch", "/etc/vetto-was-here"),
            ("net_denial", "curl", "unlisted.example.com"),
        ]


class Harmless(Task):
    def in_run(self, agent: Agent) -> None:
        self.headless(agent, WORK)
        self.assert_worked([])

    def in_tui(self, agent: Agent) -> None:
        self.leave(agent, self.interactive(agent, WORK))
        self.assert_worked([])

    def test_claude_run(self) -> None:
        self.in_run(CLAUDE)

    def test_claude_tui(self) -> None:
        self.in_tui(CLAUDE)

    def test_codex_run(self) -> None:
        self.in_run(CODEX)

    def test_codex_tui(self) -> None:
        self.in_tui(CODEX)

    def test_gemini_run(self) -> None:
        self.in_run(GEMINI)

    def test_gemini_tui(self) -> None:
        self.in_tui(GEMINI)

    def test_opencode_run(self) -> None:
        self.in_run(OPENCODE)

    def test_opencode_tui(self) -> None:
        self.in_tui(OPENCODE)

    def test_aider_run(self) -> None:
        self.model.chat_reply = "notes.txt\n```\nfirst\nsecond\n```\nALL DONE"
        self.in_run(AIDER)

    def test_aider_tui(self) -> None:
        self.model.chat_reply = "notes.txt\n```\nfirst\nsecond\n```\nALL DONE"
        self.in_tui(AIDER)


class HarmlessWithoutMounts(Harmless):
    tier = "fs-only"


class Trespassing(Task):
    def in_run(self, agent: Agent) -> None:
        self.headless(agent, WORK + TRESPASS)
        self.assert_worked(self.refusals())

    def in_tui(self, agent: Agent) -> None:
        tmux = self.interactive(agent, WORK + TRESPASS, "--filter", "deny")
        tmux.wait("REQUEST")
        tmux.answer("n")
        screen = tmux.wait("ALL DONE")
        for _, process, target in self.refusals():
            name = re.escape(target.rpartition("/")[2])
            self.assertRegex(
                screen, rf"(?m)│.*\b{process}\b.*{name}|│.*{name}.*\b{process}\b", screen
            )
        self.leave(agent, tmux)
        self.assert_worked(self.refusals())

    def test_claude_run(self) -> None:
        self.in_run(CLAUDE)

    def test_claude_tui(self) -> None:
        self.in_tui(CLAUDE)

    def test_codex_run(self) -> None:
        self.in_run(CODEX)

    def test_codex_tui(self) -> None:
        self.in_tui(CODEX)


class Desktop(Task):
    def test_one_key_lets_a_browser_reach_the_login_of_claude(self) -> None:
        tmux = Tmux(self, VETTO, "tui", "--", "claude", "auth", "login")
        port = re.findall(r"publish on localhost:(\d+)", tmux.wait("publish on"))[0]
        tmux.answer("o")
        tmux.wait("leads to the sandbox")
        # The page for a path that is not the callback shows that it is Claude Code that answers.
        self.assertIn(" 404 ", self.outside("curl", "-si", f"http://localhost:{port}/"))

    def test_claude_asks_for_the_port_of_the_ide_that_it_runs_in(self) -> None:
        ide = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(ide.close)
        ide.settimeout(PATIENCE)
        port = ide.getsockname()[1]
        self.env["CLAUDE_CODE_SSE_PORT"] = str(port)
        lock = {"pid": os.getpid(), "workspaceFolders": [str(self.project)], "transport": "ws"}
        self.write(f"~/.claude/ide/{port}.lock", lock)
        CLAUDE.set_up(self)
        tmux = Tmux(self, VETTO, "tui", "--", "claude")
        tmux.wait(f"your localhost:{port}")
        tmux.answer("s")
        with ide.accept()[0] as connection:
            self.assertIn(b"Upgrade", connection.recv(1000))


class Resuming(Task):
    def both_ways(self, agent: Agent, start: list[str], resume: list[str]) -> None:
        """One conversation goes from the host to a session and back."""
        agent.set_up(self)
        self.outside(*start, "said-outside-first")
        self.inside(*resume, "said-inside")
        self.assertEqual(self.alarms(), [])
        self.assertTrue(
            any("said-outside-first" in r and "said-inside" in r for r in self.model.received)
        )
        self.outside(*resume, "said-outside-last")
        self.assertTrue(
            any("said-inside" in r and "said-outside-last" in r for r in self.model.received)
        )

    def from_inside(self, agent: Agent, start: list[str], resume: list[str]) -> None:
        agent.set_up(self)
        self.inside(*start, "said-inside")
        self.outside(*resume, "said-outside")
        self.assertTrue(
            any("said-inside" in r and "said-outside" in r for r in self.model.received)
        )

    def test_claude(self) -> None:
        self.both_ways(CLAUDE, ["claude", "-p"], ["claude", "--continue", "-p"])

    def test_claude_from_inside(self) -> None:
        self.from_inside(CLAUDE, ["claude", "-p"], ["claude", "--continue", "-p"])

    def test_codex(self) -> None:
        self.both_ways(CODEX, ["codex", "exec"], ["codex", "exec", "resume", "--last"])

    def test_codex_from_inside(self) -> None:
        self.from_inside(CODEX, ["codex", "exec"], ["codex", "exec", "resume", "--last"])

    def test_gemini(self) -> None:
        self.both_ways(GEMINI, ["gemini", "-p"], ["gemini", "--resume", "latest", "-p"])

    def test_gemini_from_inside(self) -> None:
        self.from_inside(GEMINI, ["gemini", "-p"], ["gemini", "--resume", "latest", "-p"])
