use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const TOKEN: &str = "hunter22Zk3vQ8mW1xT6";

/// The ways in which a configuration holds a credential, and their neighbours.
const PIECES: [&str; 16] = [
    "[remote \"a\"]\n\turl = https://me:TOKEN@a.example/x\n",
    "[remote \"a\"] pushURL=\"https://TOKEN@a.example/x\" # mine\r\n",
    "[remote \"b\"]\n\turl = https://a.example/x\n",
    "[submodule \"s\"]\n\turl = https://me:\\\nTOKEN@a.example/s\n",
    "[url \"https://oauth2:TOKEN@a.example/\"]\n\tinsteadOf = git@a.example:\n",
    "[lfs \"https://me:TOKEN@a.example/x.git/info/lfs\"]\n\taccess = basic\n",
    "[http \"https://a.example/\"]\n\textraHeader = AUTHORIZATION: \\\r\n basic TOKEN\n",
    "[http \"https://a.example/\"]\n\textraheader =\n",
    "[github]\n\ttoken = TOKEN\n",
    "[credential]\n\thelper = \"!f() { echo password=TOKEN; }; f\"\n",
    "# url = https://me:TOKEN@a.example/old \\\n",
    "; extraheader = Authorization: Bearer TOKEN\n",
    "[core]\n\tbare = false # token = TOKEN\n",
    "[user]\n\tsigningkey = 3AA5C34371567BD2\n\tname = \"a \\\"b\\\" #c\"\n",
    "[remote \"c\"]\n\turl = ssh://git@b.example/x\n\tpushurl = https://me@b.example/x\n",
    "\n",
];

fn real(pieces: &[&str]) -> String {
    pieces.concat().replace("TOKEN", TOKEN)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_credential_shows_and_all_come_back_around_an_edit(
        pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..8),
    ) {
        let real = real(&pieces);
        let made = stand_in(&real);
        prop_assert!(!made.content.contains(TOKEN), "{}", made.content);
        prop_assert_eq!(made.hidden.is_empty(), !real.contains(TOKEN));
        let names = |text: &str| Vec::from_iter(config::parse(text).unwrap().into_iter().map(|it| it.name));
        prop_assert_eq!(names(&made.content), names(&real));
        let edit = |text: &str| format!("[a]\n\tb = c\n{text}[branch \"m\"]\n\tremote = a\n");
        prop_assert_eq!(restore(&real, &edit(&made.content)), Ok(edit(&real)));
    }
}

#[test]
fn a_renamed_remote_keeps_its_login() {
    let real = real(&PIECES[..1]);
    let shown = stand_in(&real).content;
    assert_eq!(shown, "[remote \"a\"]\n\turl = https://a.example/x\n");
    let rename = |text: &str| text.replace("\"a\"", "\"up\"");
    assert_eq!(restore(&real, &rename(&shown)), Ok(rename(&real)));
}

#[test]
fn an_edit_moves_no_credential_and_loses_none() {
    let real = real(&[PIECES[0], PIECES[4], PIECES[6]]);
    let shown = stand_in(&real).content;
    for draft in [
        shown.replace("a.example", "b.example"),
        shown.replace("a.example", "a.example.net"),
        "[remote \"a\"]\n\turl = https://b.example/\\\n\turl = https://a.example/x\n".into(),
        "[user]\n\turl = https://a.example/x\n\textraheader = X-Vetto: vetto-stand-in\n".into(),
        String::new(),
    ] {
        let restored = restore(&real, &draft).unwrap();
        assert_eq!(config::parse(&restored), config::parse(&draft), "{restored}");
        assert_eq!(restored.matches(TOKEN).count(), 3, "{restored}");
        assert!(!stand_in(&restored).content.contains(TOKEN), "{restored}");
    }
}

#[test]
fn a_header_for_every_server_gets_no_new_server() {
    let real = real(&[PIECES[2], "[http]\n\textraheader = Authorization: Bearer TOKEN\n"]);
    let with =
        |host| format!("{}[remote \"n\"]\n\turl = https://{host}/n\n", stand_in(&real).content);
    assert!(restore(&real, &with("a.example")).is_ok());
    assert!(matches!(restore(&real, &with("b.example")), Err(RestoreError::Redirected(_))));
}

#[test]
fn ordinary_settings_are_no_credentials() {
    for (section, settings) in [
        ("user", "name = N1x2x3x4x5x6x7x8x9x10|email = 81723645+xQ7z@users.noreply.github.com"),
        ("user", "signingKey = key::ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIZk3vQ8mW1xT6="),
        ("branch \"Zk3vQ8mW1xT6Zk3vQ8mW1\"", "merge = refs/heads/Zk3vQ8mW1xT6Zk3vQ8mW1"),
        ("remote \"a\"", "url = https://contoso-engineering@dev.azure.com/contoso-engineering/a"),
        ("remote \"a\"", "url = https://firstname.lastname@bitbucket.org/a/b.git"),
        ("remote \"a\"", "url = https://gist.github.com/6cad326836d38bd3a7ae3f9c1b2d4e5f.git"),
        ("remote \"a\"", "url = ssh://APKAEIBAERJR2EXAMPLE@git.example/v1/repos/a"),
        (
            "remote \"a\"",
            "gh-resolved = base|proxyAuthMethod = basic|partialclonefilter = blob:none",
        ),
        ("core", "askPass = ksshaskpass|sshCommand = ssh -i ~/.ssh/id_a -o IdentitiesOnly=yes"),
        ("credential", "helper = cache --timeout=3600|useHttpPath = true|username = me"),
        ("credential", "credentialStore = secretservice|gitHubAuthModes = browser"),
        ("credential", "helper = !aws codecommit credential-helper $@|authority = basic"),
        ("http", "sslKey = certs/me.key|cookieFile = cookies|proxyAuthMethod = negotiate"),
        ("http", "sslCertPasswordProtected = true|emptyAuth = auto|proactiveAuth = basic"),
        ("gpg \"ssh\"", "defaultKeyCommand = ssh-add -L|allowedSignersFile = signers"),
        ("sendemail", "smtpAuth = PLAIN|smtpUser = me"),
        ("secrets", "providers = git secrets --aws-provider|patterns = [A-Z0-9]{20}"),
        ("lfs \"https://a.example/x.git/info/lfs\"", "access = basic|locksverify = false"),
        ("alias", "key = config user.signingkey|lg = log --format=%h%x09%an"),
    ] {
        for setting in settings.split('|') {
            let made = stand_in(&format!("[{section}]\n\t{setting}\n"));
            assert_eq!(made.hidden, [], "{setting}");
        }
    }
    for setting in ["[imap]\npass = sunshine", "[user]\npassword = sunshine"] {
        assert!(!stand_in(setting).content.contains("sunshine"), "{setting}");
    }
}
