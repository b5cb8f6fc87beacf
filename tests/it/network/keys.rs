//! The credential relay and the store of keys.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::internet::Internet;
use crate::support::{Ran, VETTO, token};

const MASTER: (&str, &str) = ("VETTO_MASTER_KEY", "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=");
const CALL: &str = r#"curl -s -H "Authorization: Bearer $KEY""#;

/// A session whose host has `KEY` and trusts the test's servers.
fn session(net: &Internet, options: &[&str], variables: &[(&str, &str)], script: &str) -> Command {
    let mut session = net.session(options, script);
    session.env("KEY", token()).env("SSL_CERT_FILE", net.world.path("ca.pem"));
    session.envs(variables.iter().copied());
    session
}

#[track_caller]
fn keyed(net: &Internet, options: &[&str], variables: &[(&str, &str)], script: &str) -> Ran {
    Ran::of(&mut session(net, options, variables, script))
}

#[test]
fn the_key_reaches_its_host_and_nothing_else() {
    let net = Internet::new();
    let script = format!(
        r#"{CALL} -H "X-Echo: $KEY" $VETTO_RELAY/a.test/v1 -L $VETTO_RELAY/a.test/moved $VETTO_RELAY/b.test/
        {CALL} http://b.test/; {CALL} -X TRACE $VETTO_RELAY/a.test/; env; cat /proc/*/environ 2>&1; true"#
    );
    let output =
        keyed(&net, &["--secret=KEY@a.test", "--allow-host=b.test"], &[MASTER], &script).ok();
    assert!(
        output.starts_with("hello from a.test\nvetto refused the request: the relay has no key"),
        "{output}"
    );
    assert!(!output.contains(&token()) && !output.contains(MASTER.1));
    let log = net.log();
    let with_key: Vec<_> = log.lines().filter(|line| line.contains(&token())).collect();
    assert!(
        matches!(with_key[..], [a, b] if a.starts_with("443 GET /v1 ") && b.starts_with("443 GET /moved ")),
        "{log}"
    );
    assert!(with_key[0].contains("x-echo=vetto-stand-in-for-KEY") && !log.contains("other.test"));
    assert_eq!(net.world.outside(&format!("grep -rq {} ~/.vetto", token())).code, 1);
}

#[test]
fn a_server_that_cannot_prove_its_name_gets_no_key() {
    let net = Internet::new();
    let output =
        keyed(&net, &["--secret=KEY@c.test"], &[], &format!("{CALL} $VETTO_RELAY/c.test/")).ok();
    assert!(output.contains("certificate"), "{output}");
    assert!(!net.log().contains(&token()));
}

#[test]
fn a_key_that_the_server_quotes_is_masked() {
    let script = format!("{CALL} -i $VETTO_RELAY/a.test/quote");
    let output = keyed(&Internet::new(), &["--secret=KEY@a.test"], &[], &script).ok();
    let stars = "*".repeat(token().len());
    assert!(output.contains(&format!("X-Bad: Bearer {stars}\r\n")), "{output}");
    assert!(output.ends_with(&format!("bad Bearer {stars} g")), "{output}");
}

#[test]
fn a_redirect_within_the_server_goes_through_the_relay() {
    let net = Internet::new();
    let script = format!(
        "{CALL} -L $VETTO_RELAY/a.test/?to=/new $VETTO_RELAY/a.test/?to=https://a.test/new"
    );
    assert_eq!(
        keyed(&net, &["--secret=KEY@a.test"], &[], &script).ok(),
        "hello from a.test\n".repeat(2)
    );
    let log = net.log();
    let followed = log.lines().filter(|line| line.contains("GET /new ") && line.contains(&token()));
    assert_eq!(followed.count(), 2, "{log}");
}

#[test]
fn a_company_s_authority_adds_to_the_system_s() {
    let net = Internet::new();
    let company = rcgen::generate_simple_self_signed(["company.test".into()]).unwrap();
    net.world.write("company.pem", company.cert.pem());
    net.world.write("certs/ca-certificates.crt", net.world.read("ca.pem"));
    let script = format!(
        "mount --bind certs /etc/ssl/certs && KEY={} SSL_CERT_FILE=$PWD/company.pem {VETTO} run \
         --secret=KEY@a.test -- sh -c 'curl -s $VETTO_RELAY/a.test/'",
        token()
    );
    let ran = Ran::of(&mut net.command(&["unshare", "-rm", "sh", "-c", &script]));
    assert_eq!(ran.ok(), "hello from a.test\n");
}

#[test]
fn a_response_streams() {
    let script =
        "curl -sN $VETTO_RELAY/a.test/stream >got & until grep first got; do sleep 0.05; done";
    assert_eq!(
        keyed(&Internet::new(), &["--secret=KEY@a.test", "--timeout=60s"], &[], script).ok(),
        "first\n"
    );
}

#[test]
fn a_preset_s_key_goes_only_beneath_the_base_url() {
    let net = Internet::new();
    let script = r#"for path in /v1 /../other; do curl -s --path-as-is -H "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL$path; done"#;
    let with_base_url = |url| {
        session(
            &net,
            &["--agent=claude"],
            &[("ANTHROPIC_API_KEY", &token()), ("ANTHROPIC_BASE_URL", url)],
            script,
        )
    };
    for (url, port) in [
        ("https://private.test/team", 443),
        ("http://localhost:8080/team", 8080),
        ("http://127.0.0.1:8080/team", 8080),
    ] {
        Ran::of(&mut with_base_url(url)).ok();
        let log = net.log();
        let [.., last, beyond] = Vec::from_iter(log.lines())[..] else { panic!("{log}") };
        assert!(beyond.contains("other") && !beyond.contains(&token()), "{log}");
        assert!(
            last.starts_with(&format!("{port} GET /team/v1 ")) && last.contains(&token()),
            "{log}"
        );
    }
    for url in ["https://me:hunter2@a.test", "https://a.test/?key=hunter2", "https://a.test/#x"] {
        let ran = Ran::refused(&mut with_base_url(url));
        assert_eq!(ran.code, 125);
        assert!(
            ran.stderr.contains("ANTHROPIC_BASE_URL") && !ran.stderr.contains("hunter2"),
            "{ran:?}"
        );
    }
}

#[test]
fn git_pushes_over_https_with_the_token_outside() {
    let net = Internet::new();
    net.world.git_init();
    let remote = net.world.root().join("remote.git");
    net.outside(&format!(
        "git init -q --bare {}; git remote add origin https://a.test/remote.git",
        remote.display()
    ))
    .ok();
    keyed(&net, &["--secret=KEY@a.test"], &[], "git push -q origin main").ok();
    assert!(remote.join("refs/heads/main").exists());
    assert!(net.log().contains(&BASE64_STANDARD.encode(format!("x-access-token:{}", token()))));
}

#[test]
fn a_stored_key_is_sealed_to_its_host_and_master_key() {
    let net = Internet::new();
    let secret = |master: &str, script: String| {
        Ran::of(net.command(&["sh", "-c", &script]).env(MASTER.0, master).env("V", VETTO))
    };
    let set = || format!(r"printf '%s\r\n' {} | $V secret set STORED@A.test", token());
    assert!(secret("short", set()).stderr.contains("32 bytes"));
    secret(MASTER.1, set()).ok();
    assert_eq!(secret(MASTER.1, "$V secret list".into()).ok(), "STORED@a.test  …8uGi\n");
    assert_eq!(secret(&"ab".repeat(32), set()).code, 125);
    let file = net.world.path("~/.vetto/secrets.json");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let stored = net.world.read("~/.vetto/secrets.json");
    assert!(!stored.contains("8uGi") && !stored.contains(&hex::encode("8uGi")));

    let call = |host| {
        session(
            &net,
            &[&format!("--secret=STORED@{host}")],
            &[MASTER],
            &format!("curl -su me:$STORED $VETTO_RELAY/{host}"),
        )
    };
    Ran::of(&mut call("a.test")).ok();
    assert!(net.log().contains(&BASE64_STANDARD.encode(format!("me:{}", token()))));
    assert!(
        Ran::refused(&mut call("b.test")).stderr.contains("no value for the secret STORED@b.test")
    );
    std::fs::write(file, stored.replace("a.test", "b.test")).unwrap();
    assert!(Ran::refused(&mut call("b.test")).stderr.contains("the entry was changed"));

    secret("", "$V secret clear STORED".into()).ok();
    assert_eq!(secret("", "$V secret list".into()).ok(), "");
}

#[test]
fn an_edit_beside_a_key_in_the_agent_s_settings_keeps_the_key() {
    let net = Internet::new();
    let config = format!("[model_providers.own]\nexperimental_bearer_token = \"{}\"\n", token());
    net.world.write("~/.codex/config.toml", &config);
    let script = "cat ~/.codex/config.toml; sed -i '1a name = \"own\"' ~/.codex/config.toml";
    let seen = Ran::of(&mut net.session(&["--agent=codex"], script)).ok();
    assert!(seen.contains("\"vetto-stand-in-for-"), "{seen}");
    net.world.outside(&format!("{VETTO} review apply --all")).ok();
    let expected = config.replace("own]\n", "own]\nname = \"own\"\n");
    assert_eq!(net.world.read("~/.codex/config.toml"), expected);
}
