"""An agent's own tools succeed at the first try once the user approves."""

from __future__ import annotations

from unittest.mock import patch

from agents import CLAUDE, PROMPT
from mock_model import SHELL_TOOLS
from world import VETTO, Tmux, World


def read_tool(path: str) -> dict[str, str]:
    return {"file_path": path}


class ApprovedRead(World):
    def test_claude_reads_an_approved_file(self) -> None:
        CLAUDE.set_up(self)
        self.write("~/api/b.txt", "the second file\n")
        self.enterContext(patch.dict(SHELL_TOOLS, {"Read": read_tool}, clear=True))
        self.model.commands = [str(self.path("~/api/b.txt"))]
        claude = ["claude", "-p", PROMPT, "--allowedTools", "Read"]
        tmux = Tmux(self, VETTO, "tui", "--", *claude)
        tmux.wait("read ~/api/b.txt")
        tmux.answer("s")
        tmux.wait("exit=0")
        self.assertIn("the second file", self.model.results[0])
        self.assertEqual(self.alarms(), [])
