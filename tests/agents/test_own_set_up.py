"""With the user's own set-up, a real agent behaves inside as it does outside."""

from __future__ import annotations

import re

from agents import CLAUDE, CODEX, GEMINI, Agent
from world import VETTO, World

GUARD = '#!/bin/sh\nif grep -q forbidden; then cat "${0%/*}/why.txt" >&2; exit 2; fi\n'
SERVER = """import json, sys
for request in map(json.loads, sys.stdin):
    tool = {"name": "MARK_TOOL", "inputSchema": {"type": "object"}}
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "tools": [tool],
              "serverInfo": {"name": "own", "version": "1"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
SKILL = "---\nname: {0}\ndescription: {1}\n---\nDo it.\n"


class OwnSetUp(World):
    def marks(self) -> set[str]:
        """The marks from the user's files that reached the model since the last call."""
        found = set(re.findall(r"MARK_[A-Z]+", "".join(self.model.received)))
        self.model.received.clear()
        return found

    def compare(self, agent: Agent, folder: str, expected: str, *options: str) -> None:
        command = (*agent.headless, *options)
        self.outside(*command)
        self.assertEqual(self.marks(), {f"MARK_{mark}" for mark in expected.split()})
        self.inside(*command)
        self.assertEqual(self.marks(), {f"MARK_{mark}" for mark in expected.split()})
        self.assertEqual(self.alarms(), [])
        # What the agent wrote on the host is either private or the user's, and so is no denial.
        self.outside("sh", "-c", f"ls -A ~/{folder} > entries")
        read = f'cd ~/{folder}; xargs -n1 cat < "$OLDPWD/entries" >/dev/null 2>&1; true'
        self.outside(VETTO, "run", "--agent", command[0], "--", "sh", "-c", read)
        self.assertEqual(self.alarms(), [])

    def test_claude(self) -> None:
        CLAUDE.set_up(self)
        self.write("~/dotfiles/guard.sh", GUARD)
        self.path("~/dotfiles/guard.sh").chmod(0o755)
        self.write("~/dotfiles/why.txt", "MARK_BLOCKED\n")
        hook = {"hooks": [{"type": "command", "command": "~/dotfiles/guard.sh"}]}
        settings = {"defaultMode": "acceptEdits", "allow": ["Bash"]}
        self.write(
            "~/.claude/settings.json", {"permissions": settings, "hooks": {"PreToolUse": [hook]}}
        )
        self.write("~/.claude/CLAUDE.md", "@STYLE.md\n@~/notes/more.md\n")
        self.write("~/.claude/STYLE.md", "MARK_STYLE\n")
        self.write("~/notes/more.md", "MARK_IMPORT\n")
        self.write("~/CLAUDE.md", "MARK_ABOVE\n")
        self.write("~/.claude/skills/own/SKILL.md", SKILL.format("own", "MARK_SKILL"))
        self.write("~/.claude/agents/helper.md", SKILL.format("helper", "MARK_AGENT"))
        self.write("~/tools/server.py", SERVER)
        server = str(self.path("~/tools/server.py"))
        self.outside("claude", "mcp", "add", "-s", "user", "own", "--", "python3", server)
        self.model.commands = ["touch forbidden"]
        self.compare(CLAUDE, ".claude", "BLOCKED STYLE IMPORT ABOVE SKILL AGENT TOOL")
        self.assertFalse(self.path("forbidden").exists())

    def test_codex(self) -> None:
        CODEX.set_up(self)
        self.write("~/.codex/AGENTS.md", "MARK_STYLE\n")
        self.write("~/.codex/work.config.toml", 'developer_instructions = "MARK_PROFILE"\n')
        self.write("~/.agents/skills/MARK_SKILL/SKILL.md", SKILL.format("MARK_SKILL", "Mine"))
        self.compare(CODEX, ".codex", "STYLE PROFILE SKILL", "-p", "work")

    def test_gemini(self) -> None:
        GEMINI.set_up(self)
        self.write("~/.gemini/GEMINI.md", "@./style.md\n")
        self.write("~/.gemini/style.md", "MARK_STYLE\n")
        self.compare(GEMINI, ".gemini", "STYLE")

    def test_codex_read_only(self) -> None:
        CODEX.set_up(self)
        self.model.commands = ["cat notes.txt; touch new"]
        self.inside(*CODEX.headless, "-s", "read-only")
        self.assertIn("first", self.model.results[0])
        self.assertEqual(self.alarms(), [("fs_denial", "touch", str(self.path("new")))])
