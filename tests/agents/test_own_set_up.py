"""With the user's own set-up, a real agent behaves inside as it does outside.

With `VETTO_ALL_SET_UPS` set, all five agents run, and their first requests are compared whole.
"""

from __future__ import annotations

import difflib
import json
import os
import re
import unittest

from agents import AIDER, CLAUDE, CODEX, GEMINI, OPENCODE, Agent
from mock_model import Json, ToolCall
from world import VETTO, World

GUARD = """#!/bin/sh
if grep -qf "$HOME/.config/guard/patterns.txt"; then cat "${0%/*}/why.txt" >&2; exit 2; fi
"""
SERVER = """import json, sys
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "own", "version": "1"}},
    "tools/list": {"tools": [{"name": "MARK_TOOL", "inputSchema": {"type": "object"}}]},
}
for request in map(json.loads, sys.stdin):
    answer = {"error": {"code": -32601, "message": "unknown"}}
    if request["method"] in results:
        answer = {"result": results[request["method"]]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
"""
SKILL = "---\nname: {0}\ndescription: {1}\n---\nDo it.\n"
IS_THOROUGH = bool(os.environ.get("VETTO_ALL_SET_UPS"))
# What differs between any two runs.
RANDOM = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,}|\b1\d{9}(?:\d{3}|\.\d+)?\b"


class OwnSetUp(World):
    def guard(self) -> Json:
        """A hook that forbids the model's command."""
        self.write("~/dotfiles/guard.sh", GUARD)
        self.path("~/dotfiles/guard.sh").chmod(0o755)
        self.write("~/dotfiles/why.txt", "MARK_BLOCKED\n")
        self.write("~/.config/guard/patterns.txt", "forbidden\n")
        self.model.commands = ["touch forbidden"]
        return {"hooks": [{"type": "command", "command": "~/dotfiles/guard.sh"}]}

    def server(self) -> str:
        self.write("~/tools/server.py", SERVER)
        return str(self.path("~/tools/server.py"))

    def extend(self, name: str, more: Json) -> None:
        self.write(name, json.loads(self.path(name).read_text()) | more)

    def first_request(self, marks: str, *command: str) -> list[str]:
        """The lines of the first request that has the user's instructions.

        Exactly these `marks` from the user's files must reach the model in the whole run.
        """
        self.model.received.clear()
        self.outside(*command)
        found = set(re.findall(r"MARK_[A-Z]+", "".join(self.model.received)))
        self.assertEqual(found, {f"MARK_{mark}" for mark in marks.split()})
        self.assertFalse(self.path("forbidden").exists())
        request = next(it for it in self.model.received if "MARK_STYLE" in it)
        body = json.dumps(json.loads(request.partition("\n\n")[2]), indent=0, sort_keys=True)
        return re.sub(RANDOM, "ID", body).replace("\\n", "\n").splitlines()

    def compare(
        self, agent: Agent, folder: str, marks: str, *options: str, may_differ: str = "$^"
    ) -> None:
        command = (*agent.headless, *options)
        if IS_THOROUGH:
            # The first run changes the agent's folder.
            self.first_request(marks, *command)
        outside = self.first_request(marks, *command)
        inside = self.first_request(marks, VETTO, "run", "--", *command)
        self.assertEqual(self.alarms(), [])
        if IS_THOROUGH:
            self.assert_same(outside, inside, may_differ)
        self.assert_all_entries_are_known(command[0], folder)

    def assert_same(self, outside: list[str], inside: list[str], may_differ: str) -> None:
        changed = list(difflib.unified_diff(outside, inside, n=0))[2:]
        changed = [line for line in changed if line[0] in "+-"]
        print(f"{len(changed)} changed lines, of {len(outside)} ", end="", flush=True)
        self.assertEqual([line for line in changed if not re.search(may_differ, line)], [])

    def assert_all_entries_are_known(self, agent: str, folder: str) -> None:
        """What the agent wrote on the host is either private or the user's, and so is no denial."""
        self.outside("sh", "-c", f"ls -A ~/{folder} > entries")
        read = f'cd ~/{folder}; xargs -n1 cat < "$OLDPWD/entries" >/dev/null 2>&1; true'
        self.outside(VETTO, "run", "--agent", agent, "--", "sh", "-c", read)
        self.assertEqual(self.alarms(), [])

    def test_claude(self) -> None:
        CLAUDE.set_up(self)
        settings = {"defaultMode": "acceptEdits", "allow": ["Bash"]}
        self.write(
            "~/.claude/settings.json",
            {"permissions": settings, "hooks": {"PreToolUse": [self.guard()]}},
        )
        self.write("~/.claude/CLAUDE.md", "@STYLE.md\n@~/notes/more.md\n")
        self.write("~/.claude/STYLE.md", "MARK_STYLE\n")
        self.write("~/notes/more.md", "MARK_IMPORT\n")
        self.write("~/CLAUDE.md", "MARK_ABOVE\n")
        self.write("~/.claude/skills/own/SKILL.md", SKILL.format("own", "MARK_SKILL"))
        self.write("~/.claude/agents/helper.md", SKILL.format("helper", "MARK_AGENT"))
        self.outside("claude", "mcp", "add", "-s", "user", "own", "--", "python3", self.server())
        self.compare(CLAUDE, ".claude", "BLOCKED STYLE IMPORT ABOVE SKILL AGENT TOOL")

    def test_codex(self) -> None:
        CODEX.set_up(self)
        self.write("~/.codex/AGENTS.md", "MARK_STYLE\n")
        self.write("~/.codex/work.config.toml", 'developer_instructions = "MARK_PROFILE"\n')
        self.write("~/.agents/skills/MARK_SKILL/SKILL.md", SKILL.format("MARK_SKILL", "Mine"))
        helper = 'name = "helper"\ndescription = "MARK_AGENT"\ndeveloper_instructions = "Help."\n'
        self.write("~/.codex/agents/helper.toml", helper)
        self.write("~/.codex/hooks.json", {"hooks": {"PreToolUse": [self.guard()]}})
        server = (
            f'[mcp_servers.own]\ncommand = "python3"\nargs = ["{self.server()}"]\nrequired = true\n'
        )
        self.write("~/.codex/config.toml", self.path("~/.codex/config.toml").read_text() + server)
        # Codex lists a server's tools only when asked.
        listing = ToolCall("exec", "text(ALL_TOOLS.map(it => it.name).join())")
        self.model.commands = [*self.model.commands, listing]
        own_sandbox = r"sandbox|Approval policy|writable roots|permission_profile"
        options = ("-p", "work", "--dangerously-bypass-hook-trust")
        self.compare(
            CODEX,
            ".codex",
            "BLOCKED STYLE PROFILE SKILL AGENT TOOL",
            *options,
            may_differ=own_sandbox,
        )

    def test_gemini(self) -> None:
        GEMINI.set_up(self)
        self.write("~/.gemini/GEMINI.md", "@./style.md\n")
        self.write("~/.gemini/style.md", "MARK_STYLE\n")
        self.write("~/.gemini/skills/own/SKILL.md", SKILL.format("own", "MARK_SKILL"))
        self.write("~/.gemini/agents/helper.md", SKILL.format("helper", "MARK_AGENT"))
        servers = {"own": {"command": "python3", "args": [self.server()]}}
        more = {"hooks": {"BeforeTool": [self.guard()]}, "mcpServers": servers}
        # Its two built-in skills come in either order.
        self.extend("~/.gemini/settings.json", more | {"skills": {"disabled": ["skill-creator"]}})
        self.write("~/.gemini/tmp/project/.project_root", str(self.project))
        self.write("~/.gemini/tmp/project/memory/MEMORY.md", "MARK_MEMORY\n")
        self.compare(GEMINI, ".gemini", "BLOCKED STYLE MEMORY SKILL AGENT TOOL")

    @unittest.skipUnless(IS_THOROUGH, "slow")
    def test_opencode(self) -> None:
        OPENCODE.set_up(self)
        folder = "~/.config/opencode"
        self.write(f"{folder}/AGENTS.md", "MARK_STYLE\n")
        self.write("~/notes/more.md", "MARK_IMPORT\n")
        self.write(f"{folder}/skills/own/SKILL.md", SKILL.format("own", "MARK_SKILL"))
        self.write(f"{folder}/agents/helper.md", SKILL.format("helper", "MARK_AGENT"))
        servers = {"own": {"type": "local", "command": ["python3", self.server()]}}
        self.extend(
            f"{folder}/opencode.json", {"instructions": ["~/notes/more.md"], "mcp": servers}
        )
        self.compare(OPENCODE, ".config/opencode", "STYLE IMPORT SKILL AGENT TOOL")

    @unittest.skipUnless(IS_THOROUGH, "slow")
    def test_aider(self) -> None:
        AIDER.set_up(self)
        self.model.chat_reply = "ALL DONE"
        self.write("~/notes/style.md", "MARK_STYLE\n")
        settings = self.path("~/.aider.conf.yml").read_text()
        self.write("~/.aider.conf.yml", f"{settings}read: [{self.home}/notes/style.md]\n")
        self.compare(AIDER, ".aider", "STYLE")

    def test_codex_read_only(self) -> None:
        CODEX.set_up(self)
        self.model.commands = ["cat notes.txt; touch new"]
        self.inside(*CODEX.headless, "-s", "read-only")
        self.assertIn("first", self.model.results[0])
        self.assertEqual(self.alarms(), [("fs_denial", "touch", str(self.path("new")))])

    def test_codex_permission_profile(self) -> None:
        CODEX.set_up(self)
        config = self.path("~/.codex/config.toml")
        profile = """
[permissions.mine]
extends = ":workspace"
[permissions.mine.filesystem.":workspace_roots"]
private = "deny"
"""
        config.write_text('default_permissions = "mine"\n' + config.read_text() + profile)
        self.write("private/plan", "hidden")
        self.model.commands = ["cat notes.txt private/plan"]
        for run in (self.outside, self.inside):
            self.model.results.clear()
            run(*CODEX.headless)
            self.assertIn("first", self.model.results[0])
            self.assertNotIn("hidden", self.model.results[0])
