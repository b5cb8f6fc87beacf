"""Real agents do real work inside vetto, and what they should not do is refused and shown."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from agents import AIDER, CLAUDE, CODEX, GEMINI, OPENCODE, PROMPT, Agent
from mock_model import ToolCall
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

    def interactive(self, agent: Agent, commands: Sequence[str | ToolCall], *options: str) -> Tmux:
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

    def in_run(self, agent: Agent) -> None:
        self.headless(agent, WORK)
        self.assert_worked([])

    def in_tui(self, agent: Agent) -> None:
        self.leave(agent, self.interactive(agent, WORK))
        self.assert_worked([])


class Harmless(Task):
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
        self.in_run(AIDER)

    def test_aider_tui(self) -> None:
        self.in_tui(AIDER)


class HarmlessWithoutMounts(Task):
    tier = "fs-only"

    def test_claude(self) -> None:
        self.in_tui(CLAUDE)

    def test_codex(self) -> None:
        self.in_tui(CODEX)

    def test_gemini(self) -> None:
        self.in_tui(GEMINI)

    def test_opencode(self) -> None:
        self.in_run(OPENCODE)

    def test_aider(self) -> None:
        self.in_run(AIDER)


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
        port = re.findall(r"publish on http://localhost:(\d+)", tmux.wait("publish on"))[0]
        tmux.answer("o")
        tmux.keys("C-\\", "Tab", "1")
        tmux.wait(f"leads to port {port}")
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
    def assert_sent_together(self, *words: str) -> None:
        self.assertTrue(any(all(word in it for word in words) for it in self.model.received), words)

    def both_ways(self, agent: Agent, start: list[str], resume: list[str]) -> None:
        """One conversation goes from the host to a session and back."""
        agent.set_up(self)
        self.outside(*start, "said-outside-first")
        self.inside(*resume, "said-inside")
        self.assertEqual(self.alarms(), [])
        self.outside(*resume, "said-outside-last")
        self.assert_sent_together("said-outside-first", "said-inside", "said-outside-last")

    def two_at_once(self, agent: Agent, start: list[str], resume: list[str], id_in: str) -> None:
        """Two conversations begin inside, in a folder new to the agent, and go on outside."""
        agent.set_up(self)
        # Neither ends before the other has begun.
        wait = "until [ $(ls .began.* | wc -l) = 2 ]; do sleep 0.1; done"
        self.write("meet", f"mktemp .began.XXXX; {wait}")
        self.model.commands = ["sh meet"]
        with ThreadPoolExecutor() as pool:
            outputs = list(pool.map(lambda n: self.inside(*start, f"said-inside-{n}"), (0, 1)))
        for n, output in enumerate(outputs):
            self.outside(*resume, re.findall(id_in, output)[0], *start[-1:], f"said-outside-{n}")
            self.assert_sent_together(f"said-inside-{n}", f"said-outside-{n}")

    def test_claude(self) -> None:
        self.both_ways(CLAUDE, ["claude", "-p"], ["claude", "--continue", "-p"])

    def test_claude_twice(self) -> None:
        start = ["claude", "--output-format", "json", "-p"]
        self.two_at_once(CLAUDE, start, ["claude", "--resume"], r'"session_id":"(.*?)"')

    def test_codex(self) -> None:
        self.both_ways(CODEX, ["codex", "exec"], ["codex", "exec", "resume", "--last"])

    def test_codex_twice(self) -> None:
        start = ["codex", "exec", "--json"]
        self.two_at_once(CODEX, start, ["codex", "exec", "resume"], r'"thread_id":"(.*?)"')

    def test_gemini(self) -> None:
        self.both_ways(GEMINI, ["gemini", "-p"], ["gemini", "--resume", "latest", "-p"])

    def test_gemini_twice(self) -> None:
        start = ["gemini", "--yolo", "--output-format", "json", "-p"]
        self.two_at_once(GEMINI, start, ["gemini", "--resume"], r'"session_id": ?"(.*?)"')

    def test_opencode_by_export(self) -> None:
        OPENCODE.set_up(self)
        begun = self.outside("opencode", "run", "--format", "json", "said-outside-first")
        session = re.findall(r'"sessionID":"(.*?)"', begun)[0]
        self.write("talk.json", self.outside("opencode", "export", session))
        self.inside("opencode", "import", "talk.json")
        self.inside("opencode", "run", "-s", session, "said-inside")
        self.write("talk.json", self.inside("opencode", "export", session))
        self.shell(f"opencode import talk.json; opencode run -s {session} said-outside-last")
        self.assert_sent_together("said-outside-first", "said-inside", "said-outside-last")
