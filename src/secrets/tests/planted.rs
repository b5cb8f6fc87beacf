//! Tokens planted in generated files of every format, with odd layouts, encodings, damage and sizes.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::super::{Shown, StandIn, restore};

/// A file's name, its start and end, and the layouts of one entry, in which `K` is a key and `V`
/// holds a token.
type Layouts = (&'static str, [&'static str; 2], &'static [&'static str]);

#[rustfmt::skip]
const FILES: [Layouts; 9] = [
    ("settings.env", ["", ""], &["K=V\n"]),
    (".env", ["", ""], &["K=V\n", "export K='V'\n", " K = \"V\" # x\n", "K=`a\nV`\n", "K: V\n", "# K=V\n", "K=a #V\n",
        "K=\"a\"V\n", "K=a\\\nV\n", "K=-----BEGIN A-----\nV\n-----END A-----\n", "\n"]),
    (".envrc", ["use nix\n", ""], &["export K=${K:-V}\n", "export K=\"$(echo V)\"\n", "A=1 K=V\n", "use V\n",
        "if [ -f \"V\" ]; then\n", "if has a; then K=V; fi\n", "[[ -n \"V\" ]] && export K=$(pwd)/V\n", "else echo V\n", "; K=$PWD:V\n"]),
    ("credentials", ["[default]\n", ""], &["K = V\n", "; V\n", "[b]\nK=V\n"]),
    ("secrets.json", ["[", "0]"], &["{\"K\":\"V\"},", "\"V\",\n", "{\"K\": [[\"V\"]]},", "/* V */", "// V\n", "{\"K\":\"é\\n\\\"V\"},"]),
    ("secrets.yaml", ["", ""], &["- K: V\n", "- 'V'\n", "- K: |\n    a\n    V\n", "- K: >- # V\n    é\n", "- {K: \"V\"} # V\n",
        "- K: !!str &a V\n", "- K:\n    a\n    V\n", "- K: |\n    a\n  # V\n", "# V\n", "---\n- V\n"]),
    ("secrets.toml", ["", ""], &["[[a]]\nK = 'V'\n", "[[a]] # V\n", "[[b]]\nK = \"\"\"\né\nV\"\"\"\n", "[[c]]\nK = [{ K = \"V\" }, # V\n]\n"]),
    ("a.pem", ["", ""], &["-----BEGIN PRIVATE KEY-----\nV\n-----END PRIVATE KEY-----\n", "a: V\n-----BEGIN CERTIFICATE-----\na\n-----END CERTIFICATE-----\n"]),
    (".netrc", ["", ""], &["machine a password V\n", "# V\n"]),
];

const KEYS: [&str; 7] =
    ["API_KEY", "password", "HOST", "name", "VITE_TITLE", "FOO", "DATABASE_URL"];

/// `T` is the token.
#[rustfmt::skip]
const VALUES: [&str; 9] = [
    "T", "Bearer T", "a,T", "pg://u:T@h:1/a", "https://T@h", "https://T.h.example", "https://h/a/T/b", "https://h?a=1&name=T", "/a/T",
];

fn token() -> impl Strategy<Value = String> {
    prop_oneof![
        "[A-Za-z0-9]{24,64}",
        "[0-9a-f]{32,64}",
        "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
        "[A-Za-z0-9+/]{40}=",
        "(ghp_|sk-ant-|xoxb-)[A-Za-z0-9_-]{36}",
    ]
}

/// A file's name and text, with `token` in each entry.
fn file(token: String) -> impl Strategy<Value = (&'static str, String, String)> {
    let entries = prop::collection::vec((any::<Index>(), select(&KEYS), select(&VALUES)), 1..5);
    (select(&FILES), entries).prop_map(move |((name, [start, end], layouts), entries)| {
        let entry = |(layout, key, value): &(Index, &str, &str)| {
            let layout = layout.get(layouts).replace("PRIVATE KEY", "\0").replace('V', "\x01");
            let value = value.replace('T', &token);
            layout.replace('K', key).replace('\0', "PRIVATE KEY").replace('\x01', &value)
        };
        (name, [start, &String::from_iter(entries.iter().map(entry)), end].concat(), token.clone())
    })
}

/// `text` as it might be saved. Damage falls outside the tokens, or they would be none.
fn saved(text: &str, token: &str, way: u8, at: Index, stray: &str) -> Vec<u8> {
    let marked = text.replace(token, "\x01");
    let (before, after) = marked.split_at(marked.floor_char_boundary(at.index(marked.len())));
    let text = match way {
        0 => text.replace('\n', "\r\n"),
        1 => format!("\u{feff}{text}"),
        2 => return text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        3 => return [text.as_bytes(), b"\n# \xe9"].concat(),
        4 => text.to_owned() + &" ".repeat(if at.index(20) == 0 { 1 << 20 } else { 100 }),
        5 => before.to_owned(),
        6 => after.to_owned(),
        7 => [before, &after[after.ceil_char_boundary(1)..]].concat(),
        8..12 => [before, stray, after].concat(),
        _ => text.to_owned(),
    };
    text.replace('\x01', token).into_bytes()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4000, max_shrink_iters: 200, ..ProptestConfig::default() })]

    #[test]
    fn no_planted_token_is_readable(
        (name, text, token) in token().prop_flat_map(file),
        way in 0..16u8,
        at: Index,
        stray in "[\"'`#=:\\\\ \n\r\\[{&*!|é-]{1,2}",
    ) {
        let real = saved(&text, &token, way, at, &stray);
        let made = StandIn::of(name, &real, &Shown::default());
        prop_assert!(made.is_ok() || (2..12).contains(&way), "{made:?}");
        if let Ok(made) = made {
            let is_shown = |piece: &[u8]| made.content.contains(str::from_utf8(piece).unwrap());
            prop_assert!(!token.as_bytes().windows(12).any(is_shown), "{}", made.content);
            // A file that counts as plain is not covered at all.
            let has_token = String::from_utf8_lossy(&real).contains(&token);
            prop_assert!(!has_token || !made.hidden.is_empty(), "{}", made.content);
        }
    }

    #[test]
    fn an_addition_changes_nothing_else((name, text, _) in token().prop_flat_map(file)) {
        let shown = StandIn::of(name, text.as_bytes(), &Shown::default()).unwrap().content;
        let (real, added) = if name.ends_with("json") { (text + "\n", "// a\n") } else { (text, "# a\n") };
        let restored = restore(name, real.as_bytes(), (shown + added).as_bytes()).unwrap();
        prop_assert_eq!(String::from_utf8(restored).unwrap(), real + added);
    }
}
