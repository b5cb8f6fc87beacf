"""Real tools install from a private registry as they do outside, and its token never enters."""

from __future__ import annotations

import projects
from comparison import Developer
from private_registry import Registry
from world import INSTALLED, VETTO

GREET = "console.log('greetings')"


class PrivateRegistry(Developer):
    # Tools reach `localhost` without the proxy.
    prelude = ""

    def setUp(self) -> None:
        super().setUp()
        self.registry = Registry(self)
        self.url, self.token = self.registry.url, self.registry.token
        self.with_login = self.url.replace("//", f"//me:{self.token}@")
        self.authority = str(self.path("~/ca.pem"))

    def session(self, script: str, *options: str) -> str:
        allow = f"--allow-host={self.registry.address}"
        return self.outside(
            VETTO, "run", allow, *options, "--", "bash", "-ec", self.prelude + script
        )

    def compare(self, script: str, lock_file: str, *options: str) -> None:
        """The script greets, and leaves the same `lock_file`, inside and then outside."""
        self.shell("git add -A -- . ':!.npmrc' && git commit -q --allow-empty -m project")
        self.assertIn("greetings", self.session(script, *options))
        self.assertEqual(self.alarms(), [])
        locked = self.path(lock_file).read_text()
        self.assert_token_is_outside()
        self.shell("git checkout -q . && git clean -xdfq -e .npmrc")
        self.assertIn("greetings", self.shell(script))
        self.assertEqual(locked, self.path(lock_file).read_text())

    def assert_token_is_outside(self) -> None:
        files = "~/.npmrc .npmrc ~/.yarnrc.yml ~/.config/*/* ~/.cargo/*.toml .git/config"
        self.session(f"(env; cat {files} || true) >seen 2>&1")
        search = f"grep -rlF -e {self.token} -e {self.registry.login} seen ~/.vetto || true"
        self.assertEqual(self.shell(search), "")

    def for_npm(self, token: str) -> str:
        self.registry.add_npm_package("@shop/hi", GREET)
        self.write("package.json", {"name": "app", "version": "1.0.0"})
        return f"fetch-retries=0\nregistry={self.url}/npm/\n//{self.registry.address}/npm/:_authToken={token}\n"

    def test_npm(self) -> None:
        self.write("~/.npmrc", self.for_npm(self.token) + f"cafile={self.authority}\n")
        self.compare("npm install @shop/hi; node -e 'require(`@shop/hi`)'", "package-lock.json")

    def test_npm_publishes_only_when_allowed(self) -> None:
        self.write("~/.npmrc", self.for_npm(self.token) + f"cafile={self.authority}\n")
        self.assertIn("--registry-write", self.session("! npm publish 2>&1"))
        self.assertNotIn("/npm/app", self.registry.files)
        self.session("npm publish", f"--registry-write={self.url}/npm")
        self.assertIn("/npm/app", self.registry.files)

    def test_npm_with_a_variable_that_the_project_names(self) -> None:
        self.write(".npmrc", self.for_npm("${NPM_TOKEN}"))
        self.env |= {"NPM_TOKEN": self.token, "NODE_EXTRA_CA_CERTS": self.authority}
        script = "npm install @shop/hi; node -e 'require(`@shop/hi`)'"
        fix = f"--credential NPM_TOKEN@{self.url}/npm"
        self.assertIn(fix, self.session("! npm install @shop/hi 2>&1"))
        self.compare(script, "package-lock.json", *fix.split())

    def test_pnpm(self) -> None:
        self.write("~/.npmrc", self.for_npm("${NPM_TOKEN}"))
        self.env |= {"NPM_TOKEN": self.token, "NODE_EXTRA_CA_CERTS": self.authority}
        self.compare("pnpm add @shop/hi; node -e 'require(`@shop/hi`)'", "pnpm-lock.yaml")

    def test_yarn_1_with_a_token_in_the_project(self) -> None:
        self.write(".npmrc", self.for_npm(self.token))
        self.write(".yarnrc", "disable-self-update-check true\n")
        # As uid 0, its cache falls back to the temporary folder, which tests must not share.
        self.env["TMPDIR"] = str(self.root)
        self.env["PATH"] = f"{INSTALLED}/yarn-1/bin:{self.env['PATH']}"
        self.env["NODE_EXTRA_CA_CERTS"] = self.authority
        self.compare("yarn add @shop/hi; node -e 'require(`@shop/hi`)'", "yarn.lock")

    def test_yarn_4(self) -> None:
        self.for_npm("")
        self.write(
            "~/.yarnrc.yml",
            f"npmRegistryServer: {self.url}/npm\nnpmAuthToken: {self.token}\nnpmAlwaysAuth: true\n"
            f"httpsCaFilePath: {self.authority}\nenableTelemetry: false\n",
        )
        self.env["PATH"] = f"{INSTALLED}/yarn-4/bin:{self.env['PATH']}"
        self.compare("yarn add @shop/hi; yarn node -e 'require(`@shop/hi`)'", "yarn.lock")

    def test_pip(self) -> None:
        self.registry.add_wheel("hi", "print('greetings')")
        settings = f"index-url = {self.with_login}/pypi/simple\ncert = {self.authority}\n"
        self.write("~/.config/pip/pip.conf", "[global]\n" + settings)
        pip = "python3 -m venv .venv; .venv/bin/pip install hi; .venv/bin/pip freeze >frozen"
        self.compare(pip + "; .venv/bin/python -m hi", "frozen")

    def test_uv(self) -> None:
        self.registry.add_wheel("hi", "print('greetings')")
        self.write(
            "pyproject.toml",
            '[project]\nname = "a"\nversion = "1"\ndependencies = ["hi"]\n',
        )
        self.env["UV_DEFAULT_INDEX"] = f"{self.with_login}/pypi/simple"
        self.env["SSL_CERT_FILE"] = self.authority
        self.compare("uv run python -m hi", "uv.lock")

    def test_cargo(self) -> None:
        projects.rustup(self)
        self.registry.add_crate("hi", 'pub fn hi() { println!("greetings") }')
        self.write(
            "~/.cargo/config.toml",
            f'[registries.shop]\nindex = "sparse+{self.url}/cargo/index/"\n'
            '[registry]\nglobal-credential-providers = ["cargo:token"]\n'
            f'[http]\ncainfo = "{self.authority}"\n',
        )
        self.write("~/.cargo/credentials.toml", f'[registries.shop]\ntoken = "{self.token}"\n')
        self.write(
            "Cargo.toml",
            '[package]\nname = "app"\nedition = "2021"\n'
            '[dependencies]\nhi = { version = "1", registry = "shop" }\n',
        )
        self.write("src/main.rs", "fn main() { hi::hi() }")
        self.compare("cargo run", "Cargo.lock")

    def test_git_lfs(self) -> None:
        self.shell(
            f"""git init -q --bare {self.root}/team/app.git
            git config --global http.sslCAInfo {self.authority}
            git remote add origin {self.with_login}/team/app.git
            git lfs install; git lfs track '*.bin'; git add .; git commit -qm lfs
            git config lfs.{self.url}/team/app.git/info/lfs.access basic
            git config lfs.locksverify false; git push -q origin main"""
        )
        script = """echo greetings >a.bin; git add a.bin; git commit -qm big; git push origin main
            rm -r a.bin .git/lfs/objects; git lfs pull; cat a.bin"""
        self.assertIn("greetings", self.session(script))
        self.assertEqual(self.alarms(), [])
        self.assertIn(b"greetings\n", self.registry.files.values())
        self.assert_token_is_outside()


class PrivateRegistryThroughTheProxy(PrivateRegistry):
    prelude = "unset no_proxy NO_PROXY; "
    tier = "fs-only"
