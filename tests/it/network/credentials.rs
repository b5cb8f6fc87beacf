//! Credentials in the settings of git and of package managers, which the broker adds. The package
//! managers themselves are in `tests/agents`; here curl makes their requests.

use std::fs;
use std::ops::Deref;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::internet::{Internet, SETTINGS};
use crate::support::tmux::PREFIX;
use crate::support::{Ran, token};

const ALLOW: &str = "--allow-host=a.test";

/// Servers that want the token at every path with `private` in it.
struct Private(Internet);

impl Deref for Private {
    type Target = Internet;

    fn deref(&self) -> &Internet {
        &self.0
    }
}

fn basic() -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("me:{}", token())))
}

impl Private {
    fn new() -> Self {
        let net = Internet::new();
        let accepted = format!("{0}\nBearer {0}\n{1}\n", token(), basic());
        fs::write(net.world.root().join("accepted"), accepted).unwrap();
        fs::rename(net.world.path("ca.pem"), net.world.path("~/ca.pem")).unwrap();
        Self(net)
    }

    fn with_repository() -> Self {
        let net = Self::new();
        net.world.git_init();
        let root = net.world.root().display();
        net.outside(&format!(
            "for r in private private-2; do git clone -q --bare . {root}/$r.git; done"
        ))
        .ok();
        net
    }

    /// Writes `text` with the token in the place of `<TOKEN>`, and encoded in that of `<BASE64>`.
    fn write(&self, path: &str, text: &str) {
        let encoded = BASE64_STANDARD.encode(token());
        self.world.write(path, text.replace("<TOKEN>", &token()).replace("<BASE64>", &encoded));
    }

    /// Runs `script`, and checks that the token is in neither its output nor the record.
    #[track_caller]
    fn run(&self, options: &[&str], variables: &[(&str, &str)], script: &str) -> String {
        let mut session =
            self.session(&[&[ALLOW], options].concat(), &format!("exec 2>&1; {script}"));
        session.env("SSL_CERT_FILE", self.world.path("~/ca.pem"));
        session
            .envs(variables.iter().map(|(name, value)| (name, value.replace("<TOKEN>", &token()))));
        let output = Ran::of(&mut session).ok();
        // The terminal's redactor would hide a leak, so scripts print what they read in hex.
        for form in [token(), basic()] {
            assert!(!output.contains(&form) && !output.contains(&hex::encode(form)), "{output}");
        }
        assert_eq!(self.world.outside(&format!("grep -rq {} ~/.vetto", token())).code, 1);
        output
    }

    /// The method and path of each request that had the token, since the last call.
    fn authorized(&self) -> Vec<String> {
        let log = self.log();
        fs::write(self.world.root().join("log"), "").unwrap();
        let lines = log.lines().filter(|line| line.contains(&token()) || line.contains(&basic()));
        lines.map(|line| Vec::from_iter(line.split(' ').skip(1).take(2)).join(" ")).collect()
    }
}

/// A script that prints all that `commands` print, in hex.
fn in_hex(commands: &str) -> String {
    format!("({commands}) 2>&1 | od -An -v -tx1 | tr -d ' \\n'")
}

#[test]
fn git_fetches_and_pushes_with_a_login_that_never_enters() {
    let net = Private::with_repository();
    net.outside(&format!("git remote add origin https://me:{}@a.test/private.git", token())).ok();
    let look = in_hex(
        "git ls-remote --get-url; GIT_TRACE=1 GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git fetch; cat .git/config; env",
    );
    for (number, setting) in SETTINGS[..3].iter().enumerate() {
        let script = format!("git remote -v; git push -q origin main:b{number} && {look}");
        let output = net.run(setting, &[], &script);
        assert!(output.starts_with("origin\thttps://a.test/private.git (fetch)\n"), "{output}");
        assert!(net.world.root().join(format!("private.git/refs/heads/b{number}")).exists());
        assert_eq!(net.world.alarms(), [] as [serde_json::Value; 0]);
    }
}

#[test]
fn a_saved_setting_keeps_the_login_with_its_own_url() {
    let net = Private::with_repository();
    let url = format!("https://me:{}@a.test/private.git", token());
    net.outside(&format!("git remote add origin {url}")).ok();
    let edit = "git push -qu origin main && git remote rename origin up && git fetch -q up";
    net.run(&[], &[], &format!("{edit} && {}", in_hex("cat .git/config")));
    assert_eq!(
        net.outside("git config branch.main.remote; git config remote.up.url").ok(),
        format!("up\n{url}\n")
    );
}

#[test]
fn a_repository_s_login_goes_to_no_other_until_the_user_says_so() {
    let net = Private::with_repository();
    net.outside(&format!("git remote add origin https://me:{}@a.test/private", token())).ok();
    let other = "git ls-remote https://a.test/private-2.git";
    let output =
        net.run(&[], &[], &format!("git ls-remote https://a.test/private.git && ! {other}"));
    let fix = "git.url@https://a.test/private-2.git";
    assert!(output.contains("remote: vetto refused") && output.contains(fix), "{output}");
    assert!(net.authorized().iter().all(|request| request.contains(" /private.git/")));
    net.run(&["--credential", fix], &[], other);
}

#[test]
fn each_of_git_s_ways_to_hold_a_credential_works() {
    let header = "[http \"https://a.test/\"]\nextraHeader = Authorization: Bearer <TOKEN>\n";
    let instead = "[url \"https://me:<TOKEN>@a.test/\"]\ninsteadOf = https://a.test/\n";
    let submodule = "[submodule \"s\"]\nurl = https://me:<TOKEN>@a.test/private.git\n";
    let net = Private::with_repository();
    let includes = "[includeIf \"gitdir:~/project/\"]\npath = here\n[includeIf \"gitdir:~/work/\"]\npath = work\n";
    net.write("~/.gitconfig", includes);
    let look = in_hex("git config -l; cat ~/.gitconfig ~/here ~/work .git/config");
    let script = format!("GIT_TERMINAL_PROMPT=0 git ls-remote https://a.test/private.git; {look}");
    for (file, setting, works) in [
        (".git/config", header, true),
        (".git/config", submodule, true),
        ("~/.gitconfig", header, true),
        ("~/.config/git/config", instead, true),
        ("~/here", instead, true),
        ("~/work", header, false),
    ] {
        let before = fs::read_to_string(net.world.path(file)).unwrap_or_default();
        net.write(file, &format!("{before}{setting}"));
        let output = net.run(&[], &[], &script);
        assert_eq!(output.contains("refs/heads/main"), works, "{file}: {setting}{output}");
        net.write(file, &before);
    }
}

#[test]
fn each_of_a_registry_s_ways_to_hold_a_credential_works() {
    let net = Private::new();
    let login = "https://me:<TOKEN>@a.test/private/simple/";
    let cargo_index = "[registries.my-own]\nindex = \"sparse+https://a.test/private/index/\"\n";
    let uv_index = "[[index]]\nname = \"my-own\"\nurl = \"https://a.test/private/simple\"\n";
    let uv_login = [("UV_INDEX_MY_OWN_USERNAME", "me"), ("UV_INDEX_MY_OWN_PASSWORD", "<TOKEN>")];
    type Variables<'a> = &'a [(&'a str, &'a str)];
    let ways: [(&str, &str, Variables); 15] = [
        ("~/.npmrc", "\u{feff}//a.test/private/:_authToken = \"<TOKEN>\"\r\n", &[]),
        ("~/.npmrc", "//a.test/private/:username=me\n//a.test/private/:_password=<BASE64>\n", &[]),
        ("~/.npmrc", "//a.test/private/:_authToken=${MINE}\n", &[("MINE", "<TOKEN>")]),
        ("~/.npmrc", "@a:registry=https://me:<TOKEN>@a.test/private/\n", &[]),
        ("web/.npmrc", "//a.test/private/:_authToken=<TOKEN>\n", &[]),
        ("~/.yarnrc", "\"//a.test/private/:_authToken\" \"<TOKEN>\"\n", &[]),
        (
            "~/.yarnrc.yml",
            "npmRegistries:\n  //a.test/private:\n    npmAuthIdent: me:<TOKEN>\n",
            &[],
        ),
        (
            ".yarnrc.yml",
            "npmScopes:\n  a:\n    npmRegistryServer: https://a.test/private\n    npmAuthToken: <TOKEN>\n",
            &[],
        ),
        (
            "~/.config/pip/pip.conf",
            &format!("[global]\nextra-index-url =\n  https://b.test/\n  {login}\n"),
            &[],
        ),
        ("~/.config/uv/uv.toml", &format!("index-url = \"{login}\"\n"), &[]),
        ("uv.toml", &format!("index-url = \"{login}\"\n"), &[]),
        ("~/.config/uv/uv.toml", uv_index, &uv_login),
        ("~/unused", "", &[("PIP_INDEX_URL", login), ("UV_INDEX", &format!("a={login}"))]),
        ("~/.cargo/config.toml", cargo_index, &[("CARGO_REGISTRIES_MY_OWN_TOKEN", "<TOKEN>")]),
        (".cargo/config.toml", &format!("{cargo_index}token = \"<TOKEN>\"\n"), &[]),
    ];
    for (file, text, variables) in ways {
        net.write(file, text);
        let script =
            format!("curl -s https://a.test/private/x; {}", in_hex(&format!("cat {file}; env")));
        let output = net.run(&[], variables, &script);
        assert!(output.starts_with("hello from a.test"), "{file}: {text}{output}");
        fs::remove_file(net.world.path(file)).unwrap();
    }
}

#[test]
fn a_registry_s_credential_goes_only_to_reads_beneath_its_url() {
    let net = Private::new();
    net.write("~/.npmrc", "//a.test/private/:_authToken=<TOKEN>\n");
    let script = "curl -sSL --path-as-is https://a.test/private/../private-2 https://a.test/private/%2e%2e%2fx \
        http://a.test/private/x https://a.test/private/?to=/out https://a.test/private/?to=https://b.test/private/
        curl -s --noproxy '*' -H 'Host: b.test' https://a.test/private/direct
        curl -s -H 'Authorization: mine' https://a.test/private/own
        curl -s -X PUT -d published https://a.test/private/x";
    let output = net.run(&["--allow-host=b.test"], &[], script);
    assert!(!output.contains("hello from b.test"), "{output}");
    assert!(output.ends_with("--registry-write https://a.test/private\n"), "{output}");
    assert_eq!(
        net.authorized(),
        [
            "GET /private/?to=/out",
            "GET /private/?to=https://b.test/private/",
            "GET /private/direct"
        ]
    );
    let put = "curl -s -X PUT -d published https://a.test/private/x";
    assert_eq!(net.run(&["--registry-write=a.test/private"], &[], put), "published");
    net.write("~/.npmrc", "//b.test/:_authToken=<TOKEN>\n");
    net.run(&[], &[], "! curl -s https://b.test/private");
    assert_eq!(net.authorized(), ["PUT /private/x"]);
}

#[test]
fn a_session_cannot_steer_a_later_one_s_credential() {
    let net = Private::with_repository();
    net.write("~/.npmrc", "_authToken=<TOKEN>\n");
    net.write("~/.cargo/credentials.toml", "[registries.own]\ntoken = \"<TOKEN>\"\n");
    net.write("~/.gitconfig", "[http]\nextraheader = Authorization: Bearer <TOKEN>\n");
    net.outside("git remote add new https://a.test/private/git").ok();
    net.write(".npmrc", "//a.test/private/npm/:_authToken=${MINE}\nregistry=https://a.test/private/plain\n//a.test/${MINE}/:_authToken=x\n");
    net.write(
        ".cargo/config.toml",
        "[registries.own]\nindex = \"sparse+https://a.test/private/cargo/\"\n",
    );
    net.write(
        "pyproject.toml",
        "[[tool.uv.index]]\nname = \"own\"\nurl = \"https://a.test/private/uv\"\n",
    );
    let variables = [
        ("MINE", "<TOKEN>"),
        ("UV_INDEX_OWN_USERNAME", "me"),
        ("UV_INDEX_OWN_PASSWORD", "<TOKEN>"),
    ];
    let script =
        "for tool in npm plain cargo uv git; do curl -s https://a.test/private/$tool/x; done";
    let output = net.run(&[], &variables, script);
    assert_eq!(net.authorized(), [""; 0]);
    let fixes = output.lines().map(|line| line.split_once("--credential ").expect(line).1);
    let fixes = Vec::from_iter(fixes.map(|fix| format!("--credential={}", fix.trim_matches('\''))));
    let output = net.run(&Vec::from_iter(fixes.iter().map(String::as_str)), &variables, script);
    assert_eq!(output, "hello from a.test\n".repeat(5));
}

#[test]
fn the_banner_asks_before_a_project_s_url_or_a_write_gets_a_credential() {
    let net = Private::new();
    net.write("~/.npmrc", "_authToken=<TOKEN>\ncafile=~/ca.pem\n");
    net.write(".npmrc", "registry=https://a.test/private/\n");
    let tmux = net.tui();
    tmux.enter("curl -s -X PUT -d publi -d shed https://a.test/private/x");
    assert_eq!(tmux.answer("connect to a.test:443", &[PREFIX, "s"]), "approved");
    let send = "send npm.authtoken@https://a.test/private";
    assert_eq!(tmux.answer(send, &[PREFIX, "a"]), "approved");
    assert_eq!(net.authorized(), [""; 0]);
    assert_eq!(tmux.answer("write to https://a.test/private", &[PREFIX, "y"]), "approved");
    tmux.wait("publi&shed");
    net.run(&[], &[], "curl -s https://a.test/private/x; curl -s -X PUT https://a.test/private/y");
    assert_eq!(net.authorized(), ["PUT /private/x", "GET /private/x"]);
}

#[test]
fn a_credential_that_the_server_quotes_is_masked() {
    let net = Private::new();
    net.write("~/.npmrc", "//a.test/:_authToken=<TOKEN>\n");
    let output =
        net.run(&[], &[], "curl -s --compressed https://a.test/quote https://a.test/quote-in-gzip");
    let stars = "*".repeat(token().len());
    assert_eq!(output, format!("bad Bearer {stars} ggot Bearer {stars}."));
}

#[test]
fn only_a_server_that_the_user_s_own_settings_trust_gets_a_credential() {
    let net = Private::new();
    net.write("~/.npmrc", "//a.test/:_authToken=<TOKEN>\n");
    net.write(".npmrc", "cafile=~/ca.pem\n");
    let call = || net.inside(&[ALLOW], "curl -s https://a.test/private").ok();
    assert!(call().contains("certificate"));
    assert_eq!(net.authorized(), [""; 0]);
    net.write("~/.npmrc", "//a.test/:_authToken=<TOKEN>\ncafile=~/ca.pem\n");
    assert_eq!(call(), "hello from a.test\n");
}

#[test]
fn tls_is_opened_only_for_a_server_with_a_credential() {
    let net = Private::new();
    assert_eq!(net.inside(&[], "echo $SSL_CERT_FILE$NODE_EXTRA_CA_CERTS").ok(), "\n");
    net.write("~/.npmrc", "//a.test/:_authToken=<TOKEN>\n");
    let pinned = "for host in a b; do curl -s --cacert ~/ca.pem https://$host.test/; done";
    assert_eq!(net.run(&["--allow-host=b.test"], &[], pinned), "hello from b.test\n");
    assert!(net.denials()[0].contains("does not trust"), "{:?}", net.denials());
    assert!(
        net.run(&["--allow-host=b.test", "--deny=~/.npmrc"], &[], pinned)
            .starts_with("hello from a")
    );
}
