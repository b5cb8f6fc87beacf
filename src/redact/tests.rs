//! The detector as its callers see it.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::formats::{Body, FORMATS};
use super::*;

const BASE62: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

/// Made-up noise, the same for the same seed.
fn noise(seed: u64, length: usize) -> String {
    let mut state = seed;
    let mut next = || {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        char::from(BASE62[(state >> 33) as usize % BASE62.len()])
    };
    (0..length).map(|_| next()).collect()
}

fn key_file(label: &str) -> String {
    let lines = [noise(1, 64), noise(2, 64), noise(3, 22) + "=="].join("\n");
    format!("-----BEGIN {label}-----\n{lines}\n-----END {label}-----\n")
}

fn knowing(variables: &[(&str, &str)]) -> Redactor {
    let redactor = Redactor::default();
    variables.iter().for_each(|(name, value)| redactor.add_variable(name, value));
    redactor
}

/// Checks that exactly what is between « and » is masked, in a text and in a stream.
#[track_caller]
fn check(redactor: &Redactor, marked: &str) {
    let text = marked.replace(['«', '»'], "");
    let pieces = marked.split(['«', '»']).enumerate();
    let expected: String =
        pieces.map(|(at, piece)| if at % 2 == 0 { piece } else { MARKER }).collect();
    assert_eq!(redactor.redact(&text), expected);
    assert_eq!(streamed(redactor, text.as_bytes().chunks(1)), expected);
}

fn streamed<'a>(redactor: &Redactor, chunks: impl IntoIterator<Item = &'a [u8]>) -> String {
    let (mut stream, mut out) = (Stream::new(redactor.clone()), Vec::new());
    chunks.into_iter().for_each(|chunk| stream.feed(chunk, &mut out));
    stream.finish(&mut out);
    String::from_utf8(out).unwrap()
}

#[test]
fn every_format_is_masked_whole() {
    for (seed, (prefixes, body)) in (0..).zip(FORMATS) {
        for prefix in *prefixes {
            let token = match body {
                Body::Capitals => format!("«{prefix}{}»", noise(seed, 16).to_uppercase()),
                Body::Parts => {
                    format!("«{prefix}{}.{}.{}»", noise(seed, 23), noise(1, 6), noise(2, 38))
                }
                Body::AfterDigits => format!("123456789:«AA{}»", noise(seed, 33)),
                _ => format!("«{prefix}{}»", noise(seed, 40)),
            };
            check(&Redactor::default(), &format!("use {token}, then\\n{token}\""));
            assert!(is_provider_token(&token.replace(['«', '»'], "")), "{token}");
        }
    }
}

#[test]
fn only_a_whole_token_in_a_known_format_is_a_providers() {
    let body = noise(9, 36);
    assert!(is_provider_token(&format!("Bearer ghp_{body}\r\n")));
    let others = [&body, &format!("password={body}"), &format!("ghp_{}", "x".repeat(36))];
    let plain = ["", "ghp_a1b2", "sk-ant-api03-your-key-here", "sk-learn-compatible-estimators"];
    for value in others.map(String::as_str).into_iter().chain(plain) {
        assert!(!is_provider_token(value), "{value}");
    }
}

#[test]
fn a_token_is_recognised_while_it_is_typed() {
    for (prefix, shown) in [("ghp_", 3), ("sk-ant-api03-", 0), ("AIza", 5), ("npm_", 9)] {
        for typed in shown + 1..36 {
            check(&Redactor::default(), &format!("> «{prefix}{}»", &noise(7, 36)[..typed]));
        }
    }
}

#[test]
fn context_gives_secrets_away() {
    let cases = [
        "Authorization: Bearer «@»",
        "-H 'authorization: token «@»'",
        "Authorization: Basic «dXNlcjpodW50ZXIy»",
        "postgres://app:«hunter2»@db/app redis://:«p@ss.word»@cache",
        "https://«@»@github.com/a/b",
        "curl -u admin:«hunter22» https://example.org",
        "export DB_PASSWORD=«sunshine»; make",
        "STRIPE_KEY=«0123456789abcdef0123456789abcdef»",
        "SECRET_KEY=«x&(7q,z;Lk9@»",
        "SECRET_KEY_BASE=\"«@»\"",
        "aws_secret_access_key = «@/+@»",
        r#"{"apiKey":"«@»","n":1,"body":"{\"client_secret\": \"«@»\"}"}"#,
        "  password: «Tr0ub4dor»",
        "tool --api-key «@» --password=«hunter2» --verbose",
        "GET /v1?access_token=«@»&page=2",
        "machine example.org login me password «@»",
        "//registry.example.org/:_authToken=«@»",
        "<password>«@»</password>",
    ];
    for case in cases {
        let case = case.replace("«@", &format!("«{}", noise(4, 24))).replace("@»", "aB3»");
        check(&Redactor::default(), &case);
    }
}

/// Ways to assign, with `§` for the value.
const ASSIGNMENTS: &str = r##"const apiKey: string = "§";
private readonly apiKey?: string | undefined = '§';
const token: AccessToken = `§`
const apiKey = process.env.API_KEY || "§"
const apiKey = process.env["API_KEY"] ?? '§'
this.token ??= "§"
API_KEY: str = "§"
def f(api_key: Optional[str]="§"):
API_KEY: Final = r"""§"""
api_key: SecretStr = SecretStr("§")
api_key: str = Field(default="§")
os.environ["API_KEY"] = "§"
os.environ.get("API_KEY", "§")
os.getenv("API_KEY") or "§"
apiKey := "§"
var apiKey string = "§"
var jwtSecret = []byte("§")
req.Header.Set("X-Api-Key", "§")
const API_KEY: &'static str = "§";
static SECRET: &[u8] = b"§";
let token = r#"§"#;
api_key: String::from("§"),
const api_key: []const u8 = "§";
val apiKey: String? = "§"
mapOf("apiKey" to "§")
System.getenv("API_KEY") ?: "§"
Map("token" -> "§")
static let apiKey: String = "§"
NSString *apiKey = @"§";
public string ApiKey { get; set; } = "§";
String token = new String("§");
Dim ApiKey As String = "§"
static const char api_key[] = "§";
char api_key[33] = "§";
#define API_KEY "§"
ENV['API_KEY'] ||= '§'
:api_key => "§"
define( 'API_KEY', '§' );
$config['api_key'] = '§';
@api_key "§"
config :app, api_key: ~s"§"
Application.put_env(:app, :api_key, "§")
api_key <- "§"
const API_KEY::String = "§"
$env:API_KEY = "§"
: "${API_KEY:-§}"
set -gx API_KEY §
setenv API_KEY §
ENV API_KEY §
ARG API_KEY=§
API_KEY ?= §
API_KEY ::= §
export API_KEY := §
<client apiKey="§"/>
<add key="ApiKey" value="§"/>
<meta-data android:name="com.example.API_KEY" android:value="§"/>
<string name="api_key">§</string>
<key>API_KEY</key>¶<string>§</string>
{"name":"API_KEY","value":"§"}
- name: API_KEY¶value: §"##;

#[test]
fn a_secret_is_masked_in_each_languages_way_to_assign() {
    for form in ASSIGNMENTS.lines().map(|form| form.replace('¶', "\r\n    ")) {
        for value in [&noise(4, 32), "3f786850e387550fdab836ed7e6dc881"] {
            check(&Redactor::default(), &form.replace('§', &format!("«{value}»")));
        }
        for harmless in ["your-key-here", "SERVICE_TOKEN_V2", "development", ""] {
            check(&Redactor::default(), &form.replace('§', harmless));
        }
    }
}

#[test]
fn a_chosen_password_is_masked_in_code_and_beside_what_looks_like_a_package() {
    for case in [
        "password: str = '«hunter22»'",
        "define('DB_PASSWORD', '«hunter22»');",
        "ENV DB_PASSWORD «sunshine»",
        r#"<property name="db.password" value="«hunter22»"/>"#,
        "db.password:«hunter22» ${com.acme.password:«hunter22»}",
        "DB_PASSWORD=«1.2.3-abc» password: '«1.5secret!»'",
    ] {
        check(&Redactor::default(), case);
    }
}

#[test]
fn a_token_between_a_name_and_its_value_is_masked_too() {
    check(&Redactor::default(), &format!("key: «ghp_a1b2» = '«{}»'", noise(4, 32)));
}

#[test]
fn a_webhook_is_masked_to_the_end_of_its_url() {
    let (id, key) = ("0198f2a4-7c1e-7d3b-9a55-1f0c2b6e8d47", noise(4, 43));
    for case in [
        format!("https://a.webhook«.office.com/webhookb2/{id}@{id}/IncomingWebhook/{key}/{id}» x"),
        format!("https://a.example/workflows/1/triggers/manual/paths/invoke?sv=1.0&sig=«{key}»"),
    ] {
        check(&Redactor::default(), &case);
    }
}

#[test]
fn packages_and_code_beside_a_secrets_name_are_left_alone() {
    for case in [
        "runtimeOnly 'io.jsonwebtoken:jjwt-jackson:0.12.6'",
        r#"implementation("io.jsonwebtoken:jjwt-jackson:$jjwtVersion")"#,
        "[INFO] +- io.jsonwebtoken:jjwt-jackson:jar:0.12.6:runtime",
        "api 'com.example.password:argon2-jvm' 'de.example.secret:vault4j:2.1.0.RELEASE'",
        r#""next-password": "^5.0.0-beta.25", "secret": "npm:other-secret@2.0.1""#,
        r#"rpassword = "7.0.0-rc1""#,
        "image: registry.example/external-secret:v1.4-alpine3",
        "example.com/go-password v0.0.0-20200101120000-3f786850e387",
        "- rpassword=1.0=py39h06a4308_0",
        r#"login(password: string, encoding = "base64"); <password type="sha256">"#,
        r#"fields = ["password", "address2"]; get("password", "utf-16le")"#,
        r#"password = config.get("db2.password"); secret = read("key1.pem")"#,
        r##"<a href="#password">Section2</a> the password or "sha256""##,
        "napi_create_uint32 napi_get_value_string_utf8 FAQ.Section2 nfc_init_v2",
    ] {
        check(&Redactor::default(), case);
    }
}

#[test]
fn ordinary_text_is_left_alone() {
    let cases = [
        "task-manager-service.yaml disk-usage-2024-report.md sk-learn-compatible-estimators",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b 0198f2a4-7c1e-7d3b-9a55-1f0c2b6e8d47",
        r#""js-tokens": "^4.0.0", "registry-auth-token": "5.0.2", "max_tokens": 100000"#,
        r#"{"password": 12345678, "token": null, "key": "3f786850e387550fdab836ed7e6dc881"}"#,
        "let token = self.tokens[0].clone(); key: Vec<u8>, secret = base64.b64decode(raw)",
        "password = request.form.password1; password: Option<String>; token: Token::Utf8Str",
        "API_KEY=your-api-key-here TOKEN=$GITHUB_TOKEN PASSWORD=${DB_PASSWORD} PWD=/home/me",
        "TOKEN_URL=https://example.org/oauth2/token KEY_FILE=id_ed25519 max_tokens=4096",
        "Bearer authentication and Basic authentication; https://user:password@host:8080/",
        "--- PASS: TestUtf8Decoder; the --password option; simply pass `-DHAVE_V8=1`",
        r#"["password=",true,12345,"x"]"#,
        "sign(secretKey: Uint8Array); LONG_PASSWORD = 0x00000001 arn:aws:x:1:secret:Name-a1b2c3",
        "DB_PASSWORD=vetto-stand-in postgres://app:vetto-stand-in@host",
        "docker run -u 1000:1000 npm_config_user_agent hf_hub_download ASIAPACIFIC",
        "https://claude.ai/oauth/authorize?code=true&client_id=9d1c250a-e61b-44d9-88ed-5944d1962f5e\
         &scope=org%3Acreate_api_key+user%3Aprofile&code_challenge=@&state=@",
        "https://auth.openai.com/oauth/authorize?client_id=app_@&id_token_add_organizations=true",
        r#""integrity": "sha384-@@", integrity sha512-@@@=="#,
        &key_file("CERTIFICATE"),
    ];
    for case in cases {
        let case = case.replace("@host", "\0").replace('@', &noise(5, 32)).replace('\0', "@host");
        check(&Redactor::default(), &case);
    }
}

#[test]
fn no_line_of_a_private_key_shows_wherever_the_view_starts() {
    let key = key_file("RSA PRIVATE KEY");
    let numbered: String =
        key.lines().zip(1..).map(|(line, n)| format!("│ {n:4} {line} │\n")).collect();
    let views = [&key, &numbered].into_iter().flat_map(|key| {
        (0..4).map(|first| key.split_inclusive('\n').skip(first).collect::<String>())
    });
    for view in
        views.chain([key.replace('\n', "\\n"), key.replace('\n', " "), key.replace('\n', "\r\n")])
    {
        let shown = Redactor::default().redact(&view);
        assert!((1..4).all(|seed| !shown.contains(&noise(seed, 8))), "{shown}");
        assert!(shown.contains("-----END RSA PRIVATE KEY-----"), "{shown}");
    }
}

#[test]
fn any_fragment_of_a_known_value_is_masked() {
    let value = noise(6, 30);
    let redactor = knowing(&[("MY_TOKEN", &value)]);
    for start in 0..=22 {
        for pad in 0..6 {
            let pad = " ".repeat(pad);
            check(&redactor, &format!("{pad}«{}»", &value[start..start + 8]));
            check(&redactor, &format!("{pad}«{}» {}", &value[start..], &value[..7]));
        }
    }
}

#[test]
fn known_values_do_not_blank_out_ordinary_text() {
    let redactor = knowing(&[
        ("DB_PASSWORD", "postgres"),
        ("PIN_SECRET", "12345678"),
        ("JWT_SECRET", "development-secret"),
        ("KEY", "/home/me/keys/server.pem"),
        ("APP_NAME", "task-manager-service"),
        ("DATABASE_URL", "postgres://app:hunter2@db.internal.example:5432/production"),
        ("GITHUB_TOKEN", &format!("github_pat_{}", noise(1, 30))),
        ("PASSPHRASE", "correct horse battery staple"),
        ("ODD_PASSWORD", r#"x7"Gq\2p-Lm9"#),
    ]);
    check(
        &redactor,
        "postgres 12345678 development-server in development /home/me/keys/server.pem",
    );
    check(
        &redactor,
        "task-manager-service db.internal.example:5432/production github_pages battery",
    );
    check(&redactor, "«development-secret», «hunter2», «correct horse battery staple».");
    check(&redactor, r#"["«x7\"Gq\\2p-Lm9»"]"#);
}

#[test]
fn secret_parts_are_what_a_stand_in_must_replace() {
    let token = noise(8, 24);
    let hook = format!("https://example.org/hooks/{token}?wait=true");
    let cases = [
        ("DB_PASSWORD", "postgres", vec!["postgres"]),
        ("DATABASE_URL", "postgres://app:password@db/app", vec!["password"]),
        ("NOTIFY", &hook, vec![&token]),
        ("ANYTHING", &token, vec![&token]),
        ("PORT", "3000", vec![]),
        ("USE_AUTH", "true", vec![]),
        ("SSH_AUTH_SOCK", "/tmp/ssh-Xk3vQ8mW1x/agent.12", vec![]),
        ("COMMIT", "3f786850e387550fdab836ed7e6dc881de23001b", vec![]),
        ("LS_COLORS", "rs=0:di=01;34:ln=01;36:mh=00:pi=40;33", vec![]),
    ];
    for (name, value, expected) in cases {
        let parts: Vec<_> = secret_parts(name, value).into_iter().map(|at| &value[at]).collect();
        assert_eq!(parts, expected, "{name}");
    }
}

#[test]
fn names_are_judged_by_their_words() {
    for name in
        ["GH_TOKEN", "PGPASSWORD", "apiKey", "AWS_SECRET_ACCESS_KEY", "TOKEN_GITHUB", "DB_PWD"]
    {
        assert!(is_secret_name(name), "{name}");
    }
    for name in [
        "PWD",
        "OLDPWD",
        "SSH_AUTH_SOCK",
        "KEYBOARD",
        "MAX_TOKENS",
        "GIT_AUTHOR_NAME",
        "PUBLIC_KEY",
        "TOKEN_FILE",
    ] {
        assert!(!is_secret_name(name), "{name}");
    }
}

#[test]
fn an_argument_is_judged_with_its_flag() {
    let args = ["tool", "--password", "hunter2", "--name", "hunter3"].map(String::from);
    let shown = Redactor::default().redact_args(&args);
    assert_eq!(shown, ["tool", "--password", MARKER, "--name", "hunter3"]);
}

#[test]
fn key_bodies_and_environment_dumps_are_forbidden() {
    let redactor = Redactor::default();
    assert!(redactor.forbidden(&key_file("OPENSSH PRIVATE KEY")));
    assert!(redactor.forbidden("HOME=/home/me\0PATH=/bin\0EDITOR=vi\0"));
    assert!(!redactor.forbidden(&key_file("CERTIFICATE")));
    assert!(!redactor.forbidden("grep -- '-----BEGIN PRIVATE KEY-----'"));
    assert!(!redactor.forbidden("CC=gcc\nCFLAGS=-O2\nPATH=/bin\nmake"));
}

#[test]
fn seen_secrets_are_found_by_their_ends_until_many_more_have_passed() {
    let mut seen = Seen::default();
    let end = &noise(0, 100).into_bytes()[90..];
    seen.add(noise(0, 100).as_bytes());
    assert_eq!(seen.find(end).first(), Some(&(0..10)));
    (1..1000).for_each(|seed| seen.add(noise(seed, 100).as_bytes()));
    assert!(seen.find(end).is_empty());
}

#[test]
fn escape_shows_what_hides_and_nothing_else() {
    assert_eq!(
        escape("a\x1b[2J\n\u{9b}\u{202e}\u{200b}\u{e0041}"),
        r"a\x1b[2J\n\u{9b}\u{202e}\u{200b}\u{e0041}"
    );
    let ordinary = "it's \"fine\" C:\\dir 日本語 e\u{301} ⚠\u{fe0f}";
    assert!(matches!(escape(ordinary), Cow::Borrowed(_)));
}

#[test]
fn colour_codes_inside_a_token_stay_and_do_not_hide_it() {
    let text = format!("a \x1b[1;31mgh\x1b[0mp_{}\x1b(B\x1b[m{} b", noise(1, 9), noise(2, 27));
    let shown = streamed(&Redactor::default(), text.as_bytes().chunks(3));
    assert_eq!(shown, "a \x1b[1;31m[redacted]\x1b[0m\x1b(B\x1b[m b");
}

#[test]
fn prompts_and_progress_bars_are_not_held_back() {
    let (mut stream, mut out) = (Stream::new(Redactor::default()), Vec::new());
    stream.feed(b"Password: ", &mut out);
    assert_eq!(out, b"Password: ");
    stream.feed(b"\r[###   ] 50% gh", &mut out);
    stream.release(&mut out);
    assert!(out.ends_with(b"50% gh") && !stream.is_holding());
    stream.feed(format!("p_{}\n", noise(1, 36)).as_bytes(), &mut out);
    assert!(out.ends_with(b"50% gh[redacted]\n"));
}

#[test]
fn endless_words_pass_in_bounded_memory() {
    let item = format!(r#"{{"id":1,"token":"{}"}},"#, noise(1, 30));
    let text = format!("{}ghp_{},end", item.repeat(6000), noise(2, 400_000));
    let redactor = Redactor::default();
    for size in [1000, 70_001, text.len()] {
        assert!(streamed(&redactor, text.as_bytes().chunks(size)) == redactor.redact(&text));
    }
    let (mut stream, mut out) = (Stream::new(redactor), Vec::new());
    stream.feed(&[b'.'; 1 << 20], &mut out);
    assert!(out.len() > (1 << 20) - (80 << 10));
}

/// Text made of the pieces that the rules care about, in any order.
fn tricky() -> impl Strategy<Value = String> {
    let fixed = [
        " ",
        " ",
        "\n",
        "\r",
        "\"",
        "\\",
        "\\n",
        "=",
        ":",
        ": ",
        "@",
        "-",
        ",",
        "é",
        "\t",
        "password",
        "API_KEY",
        "--token",
        " str = ",
        "value",
        "f(",
        " || ",
        ">",
        "Bearer ",
        "https://",
        "ghp_",
        "sk-",
        "eyJ",
        ".",
        "word",
        "123456",
        "horse battery",
        "-----BEGIN PRIVATE KEY-----",
        "-----BEGIN CERTIFICATE-----",
        "\x1b[31m",
        "\x1b",
    ];
    let piece = prop_oneof![
        4 => prop::sample::select(fixed.to_vec()).prop_map(String::from),
        1 => (0..3u64, prop::sample::select(vec![3, 9, 24, 64])).prop_map(|(seed, length)| noise(seed, length)),
    ];
    prop::collection::vec(piece, 0..40).prop_map(|pieces| pieces.concat())
}

fn tricky_redactor() -> Redactor {
    knowing(&[("TOKEN", &noise(0, 20)), ("PASSWORD", "correct horse battery staple")])
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_stream_does_not_depend_on_where_chunks_end(text in tricky(), size in 1..50usize) {
        let redactor = tricky_redactor();
        let whole = streamed(&redactor, [text.as_bytes()]);
        prop_assert_eq!(streamed(&redactor, text.as_bytes().chunks(size)), whole);
    }

    #[test]
    fn json_stays_valid(texts in prop::collection::btree_map(tricky(), tricky(), 0..4)) {
        let shown = streamed(&tricky_redactor(), [&serde_json::to_vec(&texts).unwrap()[..]]);
        prop_assert!(serde_json::from_str::<serde_json::Value>(&shown).is_ok(), "{shown}");
    }

    #[test]
    fn redacting_twice_changes_nothing_more(text in tricky()) {
        let redactor = tricky_redactor();
        let once = redactor.redact(&text);
        prop_assert_eq!(redactor.redact(&once), &*once);
    }
}
