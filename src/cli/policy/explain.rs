//! `vetto policy explain`: the policy as it works out on this host.

use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::PolicyOutput;
use crate::cli::Failure;
use crate::cli::failure::say;
use crate::fs::real_path;
use crate::policy::hosts::{self, Host, Target};
use crate::policy::{
    Access, Exposure, NetMode, Places, Policy, Rule, Source, Sourced, Verdict, View,
};
use crate::protect::protection;
use crate::redact::Redactor;
use crate::secrets::Examiner;

/// One thing that is allowed or not, and why.
#[derive(Serialize)]
struct Explanation {
    subject: String,
    outcome: &'static str,
    rule: String,
    source: Source,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

impl Explanation {
    fn new(subject: impl ToString, outcome: &'static str, rule: &Rule) -> Self {
        Self {
            subject: subject.to_string(),
            outcome,
            rule: rule.value.clone(),
            source: rule.source,
            fix: None,
        }
    }
}

pub fn answer(
    policy: &Policy,
    places: &Places,
    target: Option<&str>,
) -> Result<PolicyOutput, Failure> {
    let view = || {
        let view = crate::session::view::build(policy, places, &Redactor::default());
        view.inspect(|view| view.findings.notes.iter().for_each(|note| say(note)))
    };
    let findings = match target.map(|text| (text, as_host(text, places))) {
        None => overview(policy, &view()?),
        Some((name, _)) if is_variable(name, places) => vec![of_variable(policy, name)],
        Some((_, Some(target))) => vec![of_host(policy, &target)],
        Some((text, None)) => {
            of_path(&view()?, &real_path(&places.expand(Path::new(text), &places.cwd)))
        }
    };
    let width = findings.iter().map(|it| it.outcome.len()).max().unwrap_or_default();
    let lines = findings.iter().flat_map(|Explanation { subject, outcome, rule, source, fix }| {
        let fix = fix.iter().map(|fix| format!("{:width$}  to allow it: {fix}", ""));
        [format!("{outcome:width$}  {subject}  ({rule}; layer: {source})")].into_iter().chain(fix)
    });
    Ok(PolicyOutput { lines: lines.collect(), json: json!(findings) })
}

/// Whether `text` is set in the environment or reads like `A_NAME`, and names no file here.
fn is_variable(text: &str, places: &Places) -> bool {
    let is_name = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_likely = || std::env::var_os(text).is_some() || !text.contains(char::is_lowercase);
    is_name && is_likely() && !places.cwd.join(text).exists()
}

fn of_variable(policy: &Policy, name: &str) -> Explanation {
    let subject = format!("variable {name}");
    let passes = |policy: &Policy| !policy.environment([(name.into(), "".into())]).is_empty();
    let with_only = |rule: &Sourced<String>| Policy { env: vec![rule.clone()], ..policy.clone() };
    if passes(policy)
        && let Some(rule) = policy.env.iter().rfind(|rule| passes(&with_only(rule)))
    {
        return Explanation::new(subject, "allowed", &rule.map(|it| format!("env {it}")));
    }
    let by_name = with_only(&Sourced { value: name.to_owned(), source: Source::Flag });
    let fix = passes(&by_name).then(|| format!("--env {name}"));
    let rule = Rule::built_in("if it is set outside, it passes only when a rule names it");
    Explanation { fix, ..Explanation::new(subject, "withheld", &rule) }
}

/// `text` as a host, unless it reads as a path or names a file here.
fn as_host(text: &str, places: &Places) -> Option<Target> {
    let (address, port) = match text.split_once("://") {
        Some((scheme, rest)) => (rest.split('/').next()?, if scheme == "http" { 80 } else { 443 }),
        None if text.contains(char::is_uppercase) || places.cwd.join(text).exists() => return None,
        None if text.contains(['.', ':']) => (text, 443),
        None => return None,
    };
    Target::parse(address, Some(port)).ok()
}

fn of_host(policy: &Policy, target: &Target) -> Explanation {
    let Target { host, port } = target;
    let local = Host::is_loopback(host);
    let by_port = policy.host_ports.iter().find(|rule| local && rule.value == *port);
    let by_name = || {
        hosts::find(&policy.hosts, host, *port)
            .map(|it| it.map(|rule| format!("allow-host {rule}")))
    };
    let (outcome, fix) =
        match by_port.map(|it| it.map(|port| format!("host-port {port}"))).or_else(by_name) {
            _ if policy.net == NetMode::Off => {
                ("refused", format!("--net allowlist --allow-host {target}"))
            }
            Some(rule) => return Explanation::new(target, "allowed", &rule),
            None if local => ("refused", format!("--host-port {port}")),
            None if policy.net == NetMode::Ask => {
                ("asked in tui, refused in run", format!("--allow-host {target}"))
            }
            None => ("refused", format!("--allow-host {target}")),
        };
    Explanation { fix: Some(fix), ..Explanation::new(target, outcome, &net_rule(policy)) }
}

fn net_rule(policy: &Policy) -> Rule {
    Sourced {
        value: format!("net {}", policy.net),
        source: policy.sources.get("net").copied().unwrap_or_default(),
    }
}

fn of_path(view: &View, path: &Path) -> Vec<Explanation> {
    let change = if path.exists() { Access::Write } else { Access::Create };
    let in_own_folder =
        view.has_mounts() && path.parent().is_some_and(|folder| view.leads_out(folder));
    let finding = |(verb, access)| {
        let subject = format!("{verb} {}", path.display());
        let (outcome, refusal) = match view.check(path, access, "") {
            Verdict::Refuse(refusal) => ("refused", refusal),
            Verdict::Unseen(refusal) if access != Access::Create || !in_own_folder => {
                ("hidden", refusal)
            }
            Verdict::Covered(refusal)
                if let Some(secret) = Examiner::new(&Redactor::default()).secret_at(view, path) =>
            {
                (
                    if access == Access::Read && secret.stand_in.is_some() {
                        "stand-in"
                    } else {
                        "refused"
                    },
                    refusal,
                )
            }
            Verdict::Covered(refusal) if access == Access::Read && !path.exists() => {
                ("secret by name", refusal)
            }
            Verdict::Protected(refusal)
                if access != Access::Read && protection(view, path).is_some() =>
            {
                ("held", refusal)
            }
            _ if view.is_exposed(path) => {
                return Explanation::new(subject, "allowed", view.rule_for(path));
            }
            _ => return Explanation::new(subject, "private copy", view.rule_for(path)),
        };
        let fix = refusal.advice(|| path.exists());
        Explanation { fix, ..Explanation::new(subject, outcome, &refusal.rule) }
    };
    [("read", Access::Read), ("write", change)].map(finding).into()
}

fn overview(policy: &Policy, view: &View) -> Vec<Explanation> {
    let mut findings = Vec::new();
    for (exposure, outcome) in
        [(Exposure::Write, "writable"), (Exposure::Device, "device"), (Exposure::Read, "readable")]
    {
        let entries = view
            .entries()
            .iter()
            .filter(|it| it.exposure == exposure && it.rule == *view.rule_for(&it.path));
        findings.extend(entries.map(|it| Explanation::new(it.path.display(), outcome, &it.rule)));
    }
    for masked in &view.findings.masked {
        let outcome = if masked.enforced { "secret" } else { "secret, if watched" };
        findings.push(Explanation::new(masked.path.display(), outcome, &masked.rule));
    }
    let folders = view
        .entries()
        .iter()
        .map(|it| &it.path)
        .filter(|it| view.read_only_mount(it).is_some() && it.is_dir());
    for path in view.findings.protected_files.iter().chain(folders) {
        let outcome = if view.read_only_mount(path).is_some() {
            "protected"
        } else {
            "protected, if watched"
        };
        findings.extend(
            protection(view, path)
                .map(|(_, rule)| Explanation::new(path.display(), outcome, &rule)),
        );
    }
    if policy.net != NetMode::Off {
        findings.extend(
            policy.hosts.iter().map(|it| {
                Explanation::new(&it.value, "reachable", &it.map(|_| "allow-host".into()))
            }),
        );
        findings.extend(policy.host_ports.iter().map(|it| {
            Explanation::new(
                format!("localhost:{}", it.value),
                "reachable",
                &it.map(|_| "host-port".into()),
            )
        }));
    }
    let outcome = if policy.net == NetMode::Ask { "asked in tui" } else { "refused" };
    findings.push(Explanation::new("any other host", outcome, &net_rule(policy)));
    findings
}
