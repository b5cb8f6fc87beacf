"""The pane shows one row for each thing that the model asked for, and one key takes a step back."""

from __future__ import annotations

import json
import re

from agents import CLAUDE, CODEX, GEMINI, OPENCODE, Agent
from mock_model import ToolCall
from test_agents import Task
from world import VETTO, Tmux

SOURCE = "const add = require('adder');\nmodule.exports = (a, b) => add(a, b);\n"
COMMANDS = [
    "npm install --offline --no-audit --no-fund ./adder-1.0.0.tgz",
    "npm test",
    "git add cart.js package.json package-lock.json && git commit -qm cart",
    "git clean -fd",
]
ROWS = [
    r"npm install +node_modules",
    r"npm test\b",
    r"git add, git commit +main → [0-9a-f]{7}",
    r"git clean -f -d +! deleted notes/design.md and 1 more",
]


def rows(screen: str) -> list[str]:
    """What follows the number and the mark in each row of the steps view."""
    return re.findall(r"│[ >] ?\d+ [✓✗↶…·] (.*?) *$", screen, re.MULTILINE)


class Steps(Task):
    def setUp(self) -> None:
        super().setUp()
        self.write("~/adder/package.json", {"name": "adder", "version": "1.0.0"})
        self.write("~/adder/index.js", "module.exports = (a, b) => a + b;\n")
        test = "node -e \"process.exit(require('./cart')(1, 2) - 3)\""
        self.write("package.json", {"name": "shop", "scripts": {"test": test}})
        self.write(".gitignore", ".env\nnode_modules\n")
        self.shell("npm pack --silent ~/adder && git add . && git commit -qm shop")
        self.write("notes/design.md", "the only copy\n")
        self.write("notes/todo.md", "the only list\n")

    def work(self, agent: Agent, edit: ToolCall | str, edit_row: str) -> None:
        tmux = self.interactive(agent, [edit, *COMMANDS])
        tmux.wait("ALL DONE")
        tmux.wait("1 destructive step")
        screen = tmux.wait("main → ")
        self.assertIn("prompt 1", screen)
        shown = rows(screen)
        self.assertEqual(len(shown), 5, screen)
        for row, expected in zip(shown, [edit_row + r" +new cart.js \+2", *ROWS], strict=True):
            self.assertRegex(row, f"^{expected}", screen)
        self.assertNotIn("✗", screen)

        tmux.keys("C-\\", "Tab", "c")
        tmux.wait("git clean -fd")
        tmux.keys("Enter")
        tmux.wait("-the only copy")
        self.take_back(tmux)
        tmux.keys("Tab")
        self.leave(agent, tmux)
        audit = json.loads(self.outside(VETTO, "audit", "--latest", "--json"))
        self.assertEqual([step["undone"] for step in audit["steps"]["items"]], [False] * 4 + [True])
        self.assertEqual(audit["suspicious"], [])

    def take_back(self, tmux: Tmux) -> None:
        head = self.shell("git rev-parse HEAD")
        tmux.keys("Escape")
        tmux.wait("prompt 1")
        tmux.keys("u")
        self.assertIn("notes/todo.md", tmux.wait("The agent is paused"))
        self.assertFalse(self.path("notes").exists())
        tmux.keys("y")
        self.assertNotIn("destructive step", tmux.wait("↶"))
        self.assertEqual(self.path("notes/design.md").read_text(), "the only copy\n")
        self.assertEqual(self.path("cart.js").read_text(), SOURCE)
        self.assertEqual(self.shell("git rev-parse HEAD; git status -s"), head + "?? notes/\n")

    def test_claude(self) -> None:
        write = {"file_path": str(self.path("cart.js")), "content": SOURCE}
        self.work(CLAUDE, ToolCall("Write", write), "edit")

    def test_codex(self) -> None:
        added = "".join(f"+{line}\n" for line in SOURCE.splitlines())
        patch = json.dumps(f"*** Begin Patch\n*** Add File: cart.js\n{added}*** End Patch\n")
        self.work(CODEX, ToolCall("exec", f"text(await tools.apply_patch({patch}))"), "edit")

    def test_gemini(self) -> None:
        write = {"file_path": str(self.path("cart.js")), "content": SOURCE}
        self.work(GEMINI, ToolCall("write_file", write), "edit")

    def test_opencode(self) -> None:
        write = {"filePath": str(self.path("cart.js")), "content": SOURCE}
        self.work(OPENCODE, ToolCall("write", write), "edit")
