//! What stand-ins keep, and what they lose.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const REAL: &str = "q7Zr2mXv9Lk4Tn8Wb3Yc";

/// The stand-in, and what the redactor then makes of the real value.
fn of(name: &str, text: &str) -> (StandIn, String) {
    let redactor = Redactor::default();
    let made = StandIn::of(name, text.replace("REAL", REAL).as_bytes(), &redactor);
    (made, redactor.redact(&format!("shop {REAL}")).into_owned())
}

#[test]
fn a_dotenv_keeps_its_keys_and_what_a_server_needs() {
    let real = "# OLD=REAL\nPORT=3000\nexport API_KEY='REAL' # note\nDB=postgres://u:REAL@db/x\n\
        PEM=\"one\nREAL=\"\nDB_PASSWORD=4711\nEMPTY=\nNAME=shop\n";
    let expected = "PORT=3000\nexport API_KEY='vetto-stand-in'\nDB=postgres://localhost/vetto-stand-in\n\
        PEM=\"vetto-stand-in\"\nDB_PASSWORD=0\nEMPTY=\nNAME=vetto-stand-in\n";
    for saved in [real.to_owned(), format!("\u{feff}{}", real.replace('\n', "\r\n"))] {
        let (made, shown) = of(".env", &saved);
        assert_eq!(made.content, expected);
        assert!(shown.starts_with("shop ") && !shown.contains(REAL), "{shown}");
    }
}

#[test]
fn each_kind_of_file_loses_its_credential() {
    for (name, real, kept) in [
        (
            ".npmrc",
            "registry=https://r.example/\n//r.example/:_authToken=REAL\n",
            "registry=https://r.example/\n",
        ),
        (".npmrc", "@a:registry=https://u:REAL@r.example/\n", "@a:registry=https://r.example/\n"),
        ("credentials.json", r#"{"a":{"client_secret":"REAL"}}"#, "client_secret"),
        (
            "credentials",
            "[default]\naws_secret_access_key = REAL\n",
            "[default]\naws_secret_access_key = ",
        ),
        ("secrets.yaml", "db:\n  password: REAL\n", "db:\n  password: "),
        ("a.pem", "-----BEGIN PRIVATE KEY-----\nREAL\n-----END PRIVATE KEY-----\n", "BEGIN"),
        ("master.key", "REAL\n", ""),
        (".netrc", "machine a login b password REAL", ""),
        (".git-credentials", "https://u:REAL@example.com\n", ""),
    ] {
        let (made, shown) = of(name, real);
        assert!(!made.content.contains(REAL) && made.content.contains(kept), "{name}: {made:?}");
        assert!(made.credential == Credential::Certain && !shown.contains(REAL), "{name}: {shown}");
    }
    assert_eq!(of("ca.pem", "-----BEGIN CERTIFICATE-----\nREAL\n").0.credential, Credential::None);
    assert_eq!(of(".npmrc", "//r/:_authToken=${TOKEN}\n").0.credential, Credential::None);
}

#[test]
fn a_tool_keeps_all_its_settings_but_logins() {
    let real = "[user]\n\tname = A B\n[http]\n\textraheader = Authorization: Bearer REAL\n\
        <server><id>corp</id><password>hunter22</password></server>\nurl = ssh://git@h/x\n";
    let made =
        StandIn::without_credentials(real.replace("REAL", REAL).as_bytes(), &Redactor::default());
    let expected = "[user]\n\tname = A B\n[http]\n\
        <server><id>corp</id><password></password></server>\nurl = ssh://git@h/x\n";
    assert_eq!(made.content, expected);
}

#[test]
fn a_login_is_found_however_its_file_is_laid_out() {
    for (real, expected) in [
        ("<password>\n  hunter22\n</password>\n", "<password></password>\n"),
        ("<password><![CDATA[hun<ter22]]></password>\n", "<password></password>\n"),
        ("<url>https://u:hunter22@h/</url>\n", "<url>https://h/</url>\n"),
        ("<id>\n<![CDATA[a]]></id>\n", "<id>\n<![CDATA[a]]></id>\n"),
        ("\"//h/:_authToken\" \"hunter22==\"\nsave-exact true\n", "save-exact true\n"),
        ("_password hunter22\n_authToken = ${TOKEN}\n", "_authToken = ${TOKEN}\n"),
    ] {
        let made = StandIn::without_credentials(real.as_bytes(), &Redactor::default());
        assert_eq!(made.content, expected);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_value_survives_whatever_surrounds_it(before in "[A-C=:\"'`#\\\\é \n\\[]{0,20}", after in "[A-C=:\"'#\\\\é \n]{0,20}") {
        let (made, _) = of(".env", &format!("{before}\nKEY=REAL{after}"));
        prop_assert!(!made.content.contains(REAL), "{}", made.content);
    }
}
