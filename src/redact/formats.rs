//! The token formats of providers, each known by how it begins.

use std::ops::Range;

use super::look::{self, BASE64, BASE64_URL, Class, TOKEN};

/// What must follow a prefix.
#[derive(Clone, Copy)]
pub enum Body {
    /// Only tokens have this prefix, so a few characters that are not words suffice, even mid-word.
    Distinct(&'static Class),
    /// Ordinary names have this prefix too. It must start a word, before this many bytes of noise.
    Noise(&'static Class, usize),
    /// The capitals and digits of an AWS key id.
    Capitals,
    /// The rest of a first part, a dot, and more: JWTs and their like.
    Parts,
    /// A Telegram secret, which follows the digits of its bot's id.
    AfterDigits,
    /// A signature in the middle of a key, with at most this many bytes before it.
    Around(usize),
}

static DOTTED: Class = Class::alphanumeric_and(b"-_.");
static WEBHOOK_PATH: Class = Class::alphanumeric_and(b"-_./@");
const DISTINCT: Body = Body::Distinct(&BASE64_URL);
const NOISE: Body = Body::Noise(&BASE64_URL, 10);
const LONG_NOISE: Body = Body::Noise(&BASE64_URL, 24);

/// Prefixes, of three bytes or more, by provider.
#[rustfmt::skip]
pub const FORMATS: &[(&[&str], Body)] = &[
    // Models
    (&["sk-ant-"], DISTINCT),                           // Anthropic
    (&["sk-proj-", "sk-svcacct-", "sk-admin-"], DISTINCT), // OpenAI
    (&["sk-or-v1-"], DISTINCT),                         // OpenRouter
    (&["sk-"], NOISE),                                  // DeepSeek, Moonshot, older OpenAI keys
    (&["gsk_"], NOISE),                                 // Groq
    (&["xai-"], NOISE),                                 // xAI
    (&["pplx-"], NOISE),                                // Perplexity
    (&["csk-"], NOISE),                                 // Cerebras
    (&["nvapi-"], DISTINCT),                            // NVIDIA
    (&["hf_"], NOISE),                                  // Hugging Face
    (&["r8_"], NOISE),                                  // Replicate
    (&["lsv2_pt_", "lsv2_sk_"], DISTINCT),              // LangSmith
    (&["wandb_v1_"], DISTINCT),                         // Weights & Biases
    (&["pcsk_"], DISTINCT),                             // Pinecone
    (&["tvly-"], DISTINCT),                             // Tavily
    // Code and packages
    (&["ghp_", "gho_", "ghu_", "ghr_", "github_pat_"], DISTINCT), // GitHub
    (&["ghs_"], Body::Distinct(&DOTTED)),               // GitHub apps
    (&["glpat-", "gldt-", "glrt-", "glptt-", "gloas-", "glcbt-"], Body::Distinct(&DOTTED)), // GitLab
    (&["glrtr-", "glft-", "glimt-", "glagent-", "glwt-", "glsoat-", "glffct-"], Body::Distinct(&DOTTED)),
    (&["_gitlab_session="], DISTINCT),
    (&["sgp_"], LONG_NOISE),                            // Sourcegraph
    (&["ATATT3", "ATCTT3"], Body::Distinct(&TOKEN)),    // Atlassian
    (&["ATBB"], LONG_NOISE),                            // Bitbucket
    (&["npm_"], NOISE),                                 // npm
    (&["pypi-AgE"], DISTINCT),                          // PyPI
    (&["cio"], LONG_NOISE),                             // crates.io
    (&["rubygems_"], LONG_NOISE),                       // RubyGems
    (&["dckr_pat_", "dckr_oat_"], DISTINCT),            // Docker Hub
    (&["AKCp", "cmVmdGtu"], LONG_NOISE),                // JFrog
    (&["CCIPAT_", "CCIPRJ_"], DISTINCT),                // CircleCI
    (&["bkua_", "bkaa_", "bkaj_", "bkar_", "bkct_", "bkpt_", "bkpat_", "bkps_"], Body::Distinct(&DOTTED)), // Buildkite
    (&["sqp_", "squ_", "sqa_"], NOISE),                 // SonarQube
    // Clouds
    (&["AKIA", "ASIA"], Body::Capitals),                // AWS
    (&["ABSK", "IQoJb3JpZ2lu"], Body::Noise(&BASE64, 24)), // AWS Bedrock keys and session tokens
    (&["bedrock-api-key-"], Body::Noise(&BASE64, 10)),  // AWS Bedrock short-term keys
    (&["AQ."], Body::Noise(&BASE64_URL, 20)),           // Google authorization keys
    (&["AIza"], Body::Noise(&BASE64_URL, 6)),           // Google API keys
    (&["GOCSPX-"], DISTINCT),                           // Google OAuth clients
    (&["ya29."], Body::Distinct(&DOTTED)),              // Google access tokens
    (&["1//0"], LONG_NOISE),                            // Google refresh tokens
    (&["JQQJ99"], Body::Around(52)),                    // Azure keys
    (&["7Q~", "8Q~"], Body::Around(3)),                 // Microsoft Entra client secrets
    (&["cfk_", "cfut_", "cfat_"], NOISE),               // Cloudflare
    (&[".atlasv1."], DISTINCT),                         // HCP Terraform
    (&["dop_v1_", "doo_v1_", "dor_v1_"], DISTINCT),     // DigitalOcean
    (&["HRKU-"], DISTINCT),                             // Heroku
    (&["nfp_", "nfc_", "nfo_", "nfu_", "nfb_"], NOISE), // Netlify
    (&["vcp_", "vci_", "vca_", "vcr_", "vck_"], NOISE), // Vercel
    (&["fm2_"], Body::Noise(&TOKEN, 10)),               // Fly.io
    (&["tskey-"], DISTINCT),                            // Tailscale
    (&["pul-"], LONG_NOISE),                            // Pulumi
    // Data
    (&["sbp_"], NOISE),                                 // Supabase accounts
    (&["sb_secret_"], DISTINCT),                        // Supabase projects
    (&["pscale_tkn_", "pscale_pw_", "pscale_oauth_"], Body::Distinct(&DOTTED)), // PlanetScale
    (&["napi_"], Body::Noise(&look::ALPHANUMERIC, 24)), // Neon
    (&["mdb_sa_sk_"], DISTINCT),                        // MongoDB Atlas
    (&["dapi"], LONG_NOISE),                            // Databricks
    // Secret stores
    (&["hvs.", "hvb.", "hvr."], NOISE),                 // Vault
    (&["dp.st.", "dp.pt.", "dp.ct.", "dp.sa.", "dp.said.", "dp.scim.", "dp.audit."], Body::Distinct(&DOTTED)), // Doppler
    (&["ops_eyJ"], Body::Distinct(&TOKEN)),             // 1Password
    (&["AGE-SECRET-KEY-1"], DISTINCT),                  // age
    // Payments and shops
    (&["sk_live_", "sk_test_", "sk_org_", "rk_live_", "rk_test_"], NOISE), // Stripe, Clerk
    (&["whsec_"], Body::Distinct(&BASE64)),             // Stripe and Svix webhooks
    (&["sq0atp-", "sq0csp-"], DISTINCT),                // Square
    (&["pdl_live_apikey_", "pdl_sdbx_apikey_"], DISTINCT), // Paddle
    (&["polar_pat_", "polar_oat_"], NOISE),             // Polar
    (&["shpat_", "shpss_", "shpca_", "shppa_"], DISTINCT), // Shopify
    // Messages
    (&["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xoxc-", "xoxe-", "xapp-1-", "xwfp-"], DISTINCT), // Slack
    (&["hooks.slack.com/services/", "hooks.slack.com/triggers/", "hooks.slack.com/workflows/"], Body::Distinct(&TOKEN)), // Slack webhooks
    (&["discord.com/api/webhooks/"], Body::Distinct(&TOKEN)), // Discord webhooks
    (&[".office.com/webhookb2/", ".office.com/webhook/"], Body::Distinct(&WEBHOOK_PATH)), // Teams webhooks
    (&["MTA", "MTE", "MTI", "MTM", "MTQ"], Body::Parts), // Discord bots
    (&[":AA"], Body::AfterDigits),                      // Telegram
    (&["SG."], Body::Noise(&DOTTED, 16)),               // SendGrid
    (&["xkeysib-"], DISTINCT),                          // Brevo
    (&["re_"], LONG_NOISE),                             // Resend
    // Work and monitoring
    (&["lin_api_", "lin_oauth_"], DISTINCT),            // Linear
    (&["ntn_"], NOISE),                                 // Notion
    (&["figd_"], DISTINCT),                             // Figma
    (&["PMAK-"], DISTINCT),                             // Postman
    (&["sntrys_", "sntryu_", "sntrya_", "sntryi_"], Body::Distinct(&TOKEN)), // Sentry
    (&["glsa_", "glc_"], Body::Noise(&TOKEN, 10)),      // Grafana
    (&["ddpat_", "ddsat_", "ddapp_"], NOISE),           // Datadog
    (&["dt0s", "dt0c"], Body::Noise(&DOTTED, 24)),      // Dynatrace
    (&["NRAK-"], DISTINCT),                             // New Relic
    (&["phx_", "phs_", "pha_", "phr_"], LONG_NOISE),    // PostHog
    // JWTs
    (&["eyJhbGci", "eyJ0eXAi"], Body::Distinct(&DOTTED)),
    (&["eyJ"], Body::Parts),
];

impl Body {
    /// The token that begins with `text[prefix]`, if it is one.
    pub fn token(self, text: &[u8], prefix: Range<usize>) -> Option<Range<usize>> {
        let class = match self {
            Self::Distinct(class) | Self::Noise(class, _) => class,
            Self::Capitals => &look::ALPHANUMERIC,
            Self::Parts => &DOTTED,
            Self::Around(_) => &TOKEN,
            Self::AfterDigits => &BASE64_URL,
        };
        let rest = &text[prefix.end..];
        // A JWT's first part may hold a key id or a certificate's digest.
        let judged = if matches!(self, Self::Parts) {
            &rest[..rest.len().min(512)]
        } else {
            look::head(rest)
        };
        let starts_word = look::starts_word(text, prefix.start);
        let body = || &judged[..class.leading(judged)];
        let is_token = match self {
            Self::Distinct(_) => is_not_words(body()),
            Self::Noise(_, least) => starts_word && is_noise(body(), least),
            Self::Capitals => is_key_id(body(), starts_word),
            Self::Around(_) => is_noise(body(), 24),
            Self::Parts => starts_word && has_parts(body()),
            Self::AfterDigits => {
                text[..prefix.start]
                    .last_chunk::<6>()
                    .is_some_and(|id| id.iter().all(u8::is_ascii_digit))
                    && is_noise(body(), 10)
            }
        };
        is_token.then(|| {
            let body = &rest[..class.leading(rest)];
            let full_stop = usize::from(body.ends_with(b"."));
            let start = match self {
                Self::AfterDigits => prefix.start + 1,
                Self::Around(most) => {
                    prefix.start
                        - class.trailing(&text[prefix.start.saturating_sub(most)..prefix.start])
                }
                _ => prefix.start,
            };
            start..prefix.end + body.len() - full_stop
        })
    }
}

fn is_not_words(body: &[u8]) -> bool {
    body.len() >= 4
        && (look::has_digit(body) || look::is_noise(body) || look::longest_run(body) >= 12)
}

fn is_noise(body: &[u8], least: usize) -> bool {
    let run = look::longest_run(body);
    // Short parts in one case are a file's name: `sk-v2-x86-64`.
    let unbroken = run * 2 >= least.max(body.len().min(20))
        || (body.len() >= 24 && look::has_both_cases(body));
    body.len() >= least && (run >= 30 || (unbroken && look::is_noise(body)))
}

fn is_key_id(body: &[u8], starts_word: bool) -> bool {
    let capitals = body.iter().take_while(|byte| !byte.is_ascii_lowercase()).count();
    let whole = capitals == 16 && (starts_word || body.len() == 16);
    whole || (starts_word && capitals >= 4 && capitals == body.len() && look::is_noise(body))
}

fn has_parts(body: &[u8]) -> bool {
    let mut parts = body.split(|&byte| byte == b'.');
    parts.next().is_some_and(|first| first.len() >= 12 && look::is_noise(first))
        && parts.next().is_some_and(|second| second.len() >= 6 || second.starts_with(b"ey"))
}
