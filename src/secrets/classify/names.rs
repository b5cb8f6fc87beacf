//! What a key says about its value.

use std::sync::LazyLock;

use foldhash::HashSet;

use crate::redact::is_secret_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    Secret,
    /// Says nothing that is known.
    Other,
    Harmless,
    /// A bundler sends its value to every browser.
    Public,
}

const PUBLIC_PREFIXES: [&str; 9] = [
    "VITE_",
    "NEXT_PUBLIC_",
    "NUXT_PUBLIC_",
    "EXPO_PUBLIC_",
    "PUBLIC_",
    "REACT_APP_",
    "VUE_APP_",
    "GATSBY_",
    "STORYBOOK_",
];

/// Words that announce a secret in a secret file, though they are too common for the redactor.
const SECRET_WORDS: &str = "passwords secrets tokens keys creds pw pswd pin psk otp totp passcode \
    mnemonic seed phrase pepper bearer hmac cvv";

/// A key that ends in one of these, or in its plural, names a setting.
const SETTINGS: &str = "adapter addr address age agent algorithm alias app arch attempt audience \
    author backend backoff base branch browser bucket cache callback capacity category chain channel \
    charset city class client cluster cmd collation collection color command company compression \
    concurrency config connection container context cors country count cron currency database \
    dataset date day db dbname debug delay deployment depth description destination dialect \
    dimension dir directory disabled disk domain driver duration editor email enabled encoding \
    encryption endpoint engine entry env environment exchange expiration expire expiry extension \
    factor feature file filename filter flag folder format framework frequency from group handler headers icon list spec \
    height home host hostname hour id image index instance interval ip issuer kind label lang \
    language layout length level lifetime limit locale location log logger logging logo mailer \
    max mb memory method min minute mode model module ms name namespace network option org \
    organization origin output owner package page path pattern period plan platform plugin policy \
    pool port prefix preset priority profile project protocol provider proxy queue rate ratio realm \
    redirect region registry release repo repository retries retry role root round route runtime \
    schedule schema scheme scope sec second sender server service shell site size slug socket \
    source ssl sslmode stack stage status storage store strategy style subject suffix table tag \
    target temperature template tenant theme thread threshold tier time timeout timezone title tls \
    topic transport ttl type tz unit uri url user username vendor version volume width window \
    worker workspace zone \
    dotenv exists add use up required pguser pghost pgport pgdatabase pythonpath gopath";

/// A key that begins with one of these names a setting, whatever follows.
const SETTINGS_FIRST: &str = "allow allowed disable enable lc log max min num skip use";

/// These may follow the word that tells: `DB_HOST_TEST`.
const QUALIFIERS: &str = "dev development prod production test staging local default in";

type Words = LazyLock<HashSet<&'static str>>;
static SECRET: Words = LazyLock::new(|| SECRET_WORDS.split_whitespace().collect());
static LAST: Words = LazyLock::new(|| SETTINGS.split_whitespace().collect());
static FIRST: Words = LazyLock::new(|| SETTINGS_FIRST.split_whitespace().collect());
static SKIPPED: Words = LazyLock::new(|| QUALIFIERS.split_whitespace().collect());

impl Name {
    /// Judges `key`, which holds the keys around it too: `db.password`.
    pub fn of(key: &str) -> Self {
        let own = key.rsplit('.').next().unwrap_or(key);
        let mut all = words(key);
        let is_setting = own.ends_with(char::is_alphanumeric) && is_setting(&words(own));
        // `AUTH_DRIVER` is a setting about logins, where `BASIC_AUTH` is a login.
        all.retain(|word| !is_setting || !matches!(&**word, "auth" | "cookie"));
        if announces_secret(&all.join("_")) {
            Self::Secret
        } else if is_public(own) && own.ends_with(char::is_alphanumeric) {
            Self::Public
        } else if is_setting {
            Self::Harmless
        } else {
            Self::Other
        }
    }
}

fn is_setting(words: &[String]) -> bool {
    let is_known =
        |word: &str| LAST.contains(word) || LAST.contains(word.strip_suffix('s').unwrap_or(""));
    let last = words.iter().rfind(|word| !SKIPPED.contains(word.as_str()));
    last.is_some_and(|word| is_known(word))
        || words.first().is_some_and(|word| FIRST.contains(word.as_str()))
}

/// Whether a bundler sends the value of `key` to every browser.
pub fn is_public(key: &str) -> bool {
    PUBLIC_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

/// Whether a word of `text` announces a secret, with none after it that makes the value a mere
/// fact about that secret, as in `TOKEN_FILE`.
pub fn announces_secret(text: &str) -> bool {
    let known = |word: String| if SECRET.contains(word.as_str()) { "secret".into() } else { word };
    let words: Vec<_> = words(text).into_iter().map(known).collect();
    // Only in a constant's name does the redactor let any word follow the telling one.
    is_secret_name(&format!("X_{}", words.join("_").to_ascii_uppercase()))
}

/// The words of `dbHost`, `DB_HOST_2` or `db-host`, in lower case.
fn words(name: &str) -> Vec<String> {
    let same_word = |a: &u8, b: &u8| {
        a.is_ascii_alphabetic()
            && b.is_ascii_alphabetic()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    let words = name.as_bytes().chunk_by(same_word).filter(|word| word[0].is_ascii_alphabetic());
    words.map(|word| String::from_utf8_lossy(word).to_ascii_lowercase()).collect()
}
