"""The manual's query of many machines' logs, in the real DuckDB."""

import json
import shutil
from pathlib import Path

from world import INSTALLED, VETTO, World

MANUAL = Path(__file__).parents[2] / "docs/forensics.md"
QUERY = "import duckdb, json, sys; print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()))"


class Fleet(World):
    def test_the_query_counts_machines_and_attempts_past_a_cut_line(self) -> None:
        key, settings = self.path("~/.ssh/id_rsa"), self.path("~/.aws/config")
        for machine, reads in {"one": f"{key} {key} {settings}", "two": f"{key}"}.items():
            self.outside(VETTO, "run", "--", "sh", "-c", f"! cat {reads}")
            sessions = self.path(f"fleet/{machine}")
            self.path("fleet").mkdir(exist_ok=True)
            shutil.move(self.path("~/.vetto/sessions"), sessions)
        log = next(sessions.glob("*/events.jsonl"))
        log.write_bytes(log.read_bytes()[:-40])

        query = MANUAL.read_text().split("```sql")[1].split("```")[0]
        rows = self.outside(str(INSTALLED / "duckdb/bin/python"), "-c", QUERY, query)
        self.assertEqual(json.loads(rows), [[str(key), "cat", 2, 3], [str(settings), "cat", 1, 1]])
