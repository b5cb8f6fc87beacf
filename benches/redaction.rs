//! The detector's rates and speed on real text, as docs/redaction.md reports them.
//!
//! `cargo bench --bench redaction -- [--show] LIST...`, where each LIST is a file that names one
//! text file a line. `--show` prints what was masked and missed, for labelling.

use std::hint::black_box;
use std::time::Instant;

use vetto::redact::{Redactor, Stream};

/// Shapes of tokens. `{a36}` is 36 characters of an alphabet that [`Dice::fill`] names.
const TOKENS: &str = "sk-ant-api03-{u93}AA sk-proj-{u156} sk-{a48} sk-{h32} sk-or-v1-{h64} gsk_{a52} \
    xai-{a80} pplx-{a48} hf_{l34} r8_{a37} ghp_{a36} github_pat_{a22}_{a59} glpat-{u20} npm_{a36} \
    pypi-AgEIcHlwaS5vcmc{u150} dckr_pat_{u27} AKIA{c16} ASIA{c16} AIza{u35} GOCSPX-{u28} ya29.{u160} \
    dop_v1_{h64} sbp_{h40} dapi{h32} hvs.{u90} sk_live_{a99} whsec_{a32} shpat_{h32} re_{a8}_{a24} \
    xoxb-{d12}-{d13}-{a24} {d10}:AA{u33} SG.{u22}.{u43} ntn_{d11}{a35} lin_api_{a40} \
    AQ.Ab8{u47} bedrock-api-key-YmVk{b120} glagent-{u50} bkct_{a73} \
    MTI{a23}.{u6}.{u38} eyJhbGciOiJIUzI1NiJ9.eyJ{u60}.{u43}";
const GENERATED: &str = "{h32} {h40} {a20} {a32} {u43} {b40} {h8}-{h4}-{h4}-{h4}-{h12}";
const CHOSEN: &str = "{w}{d2} {W}{d4}! {W}{W}{d1} {w}-{w}-{w} {a12}";
const TOKEN_PLACES: &[&str] = &[
    "SERVICE_API_KEY=§",
    "export AUTH_TOKEN='§'",
    r#""accessToken": "§","#,
    "  client_secret: §",
    r#"api_key = "§""#,
    "--token §",
    "Authorization: Bearer §",
    "X-Api-Key: §",
    "?access_token=§&",
    r#"const apiKey: string = "§";"#,
    r#"var token string = "§""#,
    "define('API_KEY', '§');",
    "ENV API_KEY §",
    r#"<add key="ApiKey" value="§"/>"#,
];
const PASSWORD_PLACES: &[&str] = &[
    "DB_PASSWORD=§",
    r#""password": "§","#,
    "  password: §",
    "--password=§",
    "mysql://app:§@db/app",
];
const WORDS: [&str; 8] =
    ["summer", "dragon", "purple", "coffee", "winter", "monkey", "garden", "silver"];
const PLANTED: usize = 100_000;

/// A seeded generator.
struct Dice(u64);

impl Dice {
    fn pick<'a, T>(&mut self, from: &'a [T]) -> &'a T {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        &from[(self.0 >> 33) as usize % from.len()]
    }

    /// Makes up a value of one of `shapes`.
    fn fill(&mut self, shapes: &str) -> String {
        const ALL: &[u8] = b"-_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/";
        let shape = *self.pick(&shapes.split(' ').collect::<Vec<_>>());
        let mut made = String::new();
        for (at, piece) in shape.split(['{', '}']).enumerate() {
            if at % 2 == 0 {
                made += piece;
                continue;
            }
            let alphabet = match &piece[..1] {
                "u" => &ALL[..64],
                "a" => &ALL[2..64],
                "b" => &ALL[2..],
                "l" => &ALL[2..54],
                "d" => &ALL[54..64],
                "c" => b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567",
                "h" => b"0123456789abcdef",
                case => {
                    let (first, rest) = self.pick(&WORDS).split_at(1);
                    made += &if case == "W" { first.to_uppercase() } else { first.to_owned() };
                    made += rest;
                    continue;
                }
            };
            made.extend((0..piece[1..].parse().unwrap()).map(|_| char::from(*self.pick(alphabet))));
        }
        made
    }
}

fn main() {
    let show = std::env::args().any(|arg| arg == "--show");
    let lists: Vec<String> =
        std::env::args().skip(1).filter(|arg| !arg.starts_with("--")).collect();
    if lists.is_empty() {
        return println!("redaction: name lists of text files to measure on (docs/redaction.md)");
    }
    let mut all = Vec::new();
    println!("| Text | MB | Lines | Lines with a mask | MB/s | With known values | As a stream |");
    println!("|---|---|---|---|---|---|---|");
    for list in lists {
        let paths = std::fs::read_to_string(&list).expect("a list of files");
        let texts: Vec<String> =
            paths.lines().filter_map(|path| std::fs::read_to_string(path).ok()).collect();
        alarms_and_speed(&list, &texts, show);
        all.extend(texts);
    }
    let lines: Vec<&str> =
        all.iter().flat_map(|text| text.lines()).filter(|line| line.len() < 200).collect();
    println!("\n| Planted, {PLANTED} times each | Missed |\n|---|---|");
    misses("a provider's token, with no name", &lines, TOKENS, &["§"], show);
    misses("a generated secret, under a name", &lines, GENERATED, TOKEN_PLACES, show);
    misses("a chosen password, under a name", &lines, CHOSEN, PASSWORD_PLACES, show);

    let (redactor, path) = (knowing(), "/home/me/project/src/session/terminal.rs");
    let start = Instant::now();
    for _ in 0..1_000_000 {
        black_box((redactor.forbidden(black_box(path)), redactor.redact(black_box(path))));
    }
    println!("\nAn event's path of {} bytes: {:?}", path.len(), start.elapsed() / 1_000_000);
}

/// A redactor that knows twenty values, one of them short.
fn knowing() -> Redactor {
    let (redactor, mut dice) = (Redactor::default(), Dice(1));
    (0..19).for_each(|_| redactor.add_known(&dice.fill("{a40}")));
    redactor.add_known("hunter2");
    redactor
}

fn alarms_and_speed(name: &str, texts: &[String], show: bool) {
    let (plain, knowing, mut masked) = (Redactor::default(), knowing(), 0);
    for text in texts {
        let mut found = plain.find(text.as_bytes());
        found.dedup_by(|next, last| !text[last.end..next.start].contains('\n'));
        masked += found.len();
        for at in found.iter().filter(|_| show) {
            let before = &text[text.floor_char_boundary(at.start.saturating_sub(40))..at.start];
            eprintln!(
                "masked {}«{:.70}»",
                before.rsplit('\n').next().unwrap_or(""),
                &text[at.clone()]
            );
        }
    }
    let megabytes = texts.iter().map(String::len).sum::<usize>() as f64 / 1e6;
    let speed = |work: &mut dyn FnMut(&[u8])| {
        let start = Instant::now();
        texts.iter().for_each(|text| work(text.as_bytes()));
        megabytes / start.elapsed().as_secs_f64()
    };
    let (mut stream, mut out) = (Stream::new(knowing.clone()), Vec::new());
    println!(
        "| {name} | {megabytes:.0} | {} | {masked} | {:.0} | {:.0} | {:.0} |",
        texts.iter().map(|text| text.lines().count()).sum::<usize>(),
        speed(&mut |text| _ = black_box(plain.find(text))),
        speed(&mut |text| _ = black_box(knowing.find(text))),
        speed(&mut |text| {
            out.clear();
            stream.feed(text, &mut out);
        }),
    );
}

/// Plants values between the words of real lines. One is missed if eight of its bytes in a row
/// show, not counting a bot's public id.
fn misses(name: &str, lines: &[&str], shapes: &str, places: &[&str], show: bool) {
    let (redactor, mut dice, mut missed) = (Redactor::default(), Dice(2), 0);
    for _ in 0..PLANTED {
        let (value, line) = (dice.fill(shapes), *dice.pick(lines));
        let (before, after) = line.split_at(line.rfind(' ').unwrap_or(0));
        let text = format!("{before} {} {after}", dice.pick(places).replace('§', &value));
        let shown = redactor.redact(&text);
        let secret = value.rsplit(':').next().unwrap_or_default();
        if (8..=secret.len()).any(|end| shown.contains(&secret[end - 8..end])) {
            missed += 1;
            if show {
                eprintln!("missed {shown}");
            }
        }
    }
    println!("| {name} | {missed} ({:.2}%) |", f64::from(missed) * 100.0 / PLANTED as f64);
}
