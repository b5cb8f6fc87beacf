"""A Vite app with a `.env`, a database on the host and a private registry passes its tests."""

from __future__ import annotations

import secrets
import shutil
import socket
from pathlib import Path

from private_registry import Registry
from world import INSTALLED, VETTO, World

SOURCES = {
    "index.html": '<h1></h1><script type="module" src="/src/main.js"></script>',
    "src/main.js": """import { title } from './shop.js'
document.querySelector('h1').textContent = title
""",
    "src/shop.js": """import prices from '@shop/prices'
export const title = import.meta.env.VITE_APP_TITLE
export const total = (rows) => prices.format(rows.reduce((sum, row) => sum + row.cents, 0))
""",
    "vite.config.js": """import { loadEnv } from 'vite'
export default ({ mode }) => ({ test: { env: loadEnv(mode, process.cwd(), '') } })
""",
    "src/shop.test.js": """import pg from 'pg'
import { expect, test } from 'vitest'
import { title, total } from './shop.js'

test('has its settings', () => {
  expect([title, process.env.TZ, process.env.DB_NAME]).toEqual(['Acme Shop', 'Europe/Oslo', 'shop'])
  expect(process.env.PAYMENTS_SECRET_KEY).toBeTruthy()
})

test('adds up the cart', async () => {
  const client = new pg.Client(process.env.DATABASE_URL)
  await client.connect()
  const { rows } = await client.query('select cents from cart')
  await client.end()
  expect(total(rows)).toBe('12.50')
})
""",
}


class App(World):
    def start_postgres(self, password: str) -> int:
        """The port of a server whose database `shop` lets in the user `app`."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port: int = free.getsockname()[1]
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        data = self.root / "postgres"
        # Postgres refuses uid 0, and needs a user that has a name.
        run = f"unshare --map-user=65534 {programs}"
        self.addCleanup(self.shell, f"{run}/pg_ctl -D {data} -m immediate stop")
        self.shell(
            f"""{run}/initdb -D {data} -U app -A scram-sha-256 --no-sync --pwfile <(echo {password})
            {run}/pg_ctl -D {data} -l {data}/log -o "-p {port} -k ''" start
            export PGHOST=localhost PGPORT={port} PGUSER=app PGPASSWORD={password}
            psql -c 'create database shop' postgres
            psql -c 'create table cart as select unnest(array[1000, 250]) as cents' shop"""
        )
        return port

    def test_vite_app_passes_its_tests_with_one_key_uncovered(self) -> None:
        password, payments, signing = (secrets.token_hex(16) for _ in range(3))
        port, registry = self.start_postgres(password), Registry(self)
        registry.add_npm_package("@shop/prices", "exports.format = (c) => (c / 100).toFixed(2)")
        shutil.copytree(
            INSTALLED / "projects/vite", self.project, symlinks=True, dirs_exist_ok=True
        )
        for name, text in SOURCES.items():
            self.write(name, text)
        self.write(
            ".env",
            'VITE_APP_TITLE="Acme Shop"\nTZ=Europe/Oslo\nDB_NAME=shop\n'
            f"DATABASE_URL=postgres://app:{password}@localhost:{port}/shop\n"
            f"PAYMENTS_SECRET_KEY={payments}\nSESSION_SECRET={signing}\n",
        )
        self.write(
            "~/.npmrc",
            f"registry={registry.url}/npm/\ncafile={self.home}/ca.pem\naudit=false\n"
            f"//{registry.address}/npm/:_authToken={registry.token}\n",
        )
        self.write(".gitignore", ".env\nnode_modules\ndist\n")
        self.shell("git add . && git commit -qm app")

        ports = [f"--host-port={port}", f"--host-port={registry.server_port}"]

        def session(script: str, *options: str) -> str:
            return self.outside(VETTO, "run", *ports, *options, "--", "bash", "-ec", script)

        uncover = "--uncover=.env:DATABASE_URL"
        output = session("npm install @shop/prices; npx vitest run; npx vite build", uncover)
        self.assertRegex(output, r"Tests.* 2 passed")
        self.assertEqual(self.alarms(), [])
        self.assertIn("Acme Shop", self.shell("cat dist/assets/*.js"))
        self.assertIn(f"{registry.url}/npm/@shop/prices/", self.shell("cat package-lock.json"))

        # All that a program inside can read of the project, the home and the processes.
        session(
            "tar -cf seen.tar --exclude=seen.tar ~ /tmp /run || true; cat /proc/*/environ >seen || true",
            uncover,
        )
        seen = self.path("seen.tar").read_bytes() + self.path("seen").read_bytes()
        self.assertTrue(password.encode() in seen)
        for secret in [payments, signing, registry.token, *self.secrets]:
            self.assertFalse(secret.encode() in seen, f"{secret} is inside")
        self.assertIn("password authentication failed", session("! npx vitest run 2>&1"))
