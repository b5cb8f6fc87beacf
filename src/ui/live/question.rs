//! What the user is asked, and the banner that asks it.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ratatui::text::{Line, Span};

use super::banner::Identified;
use crate::approval::Pending;
use crate::policy::{Grant, Scope};
use crate::redact::{Redactor, escape};
use crate::state::Tone;
use crate::ui::Settings;
use crate::ui::action::Action;
use crate::ui::keymap::label;
use crate::ui::view::sheet::{Paragraph, lay_out};
use crate::ui::view::text::{PathShortener, pad};
use crate::ui::view::{flow, hints};

/// Each answer that allows, with how long it lasts.
pub const ANSWERS: [(Action, Scope); 4] = [
    (Action::Once, Scope::Once),
    (Action::Session, Scope::Session),
    (Action::Always, Scope::Always),
    (Action::Everywhere, Scope::Everywhere),
];

/// Where a question comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A call waits for the answer.
    Agent,
    /// The user picked a denial or a server.
    User,
    /// vetto suggests the grant unasked. Offers are accepted with a different key than requests.
    Offer,
}

#[derive(Clone, Debug)]
pub struct Question {
    pub id: u64,
    pub origin: Origin,
    pub grant: Rc<Grant>,
    pub scopes: Vec<Scope>,
    pub expires: Instant,
    /// The process that asks, and what it asks for. Both are redacted and escaped.
    who: String,
    pub what: String,
    pub entries: Rc<[Paragraph]>,
    /// `grant` is for a folder around the path that was asked for.
    pub is_wider: bool,
    /// The same request with each other grant that would answer it, the next one first.
    choices: VecDeque<Question>,
}

impl Identified for Question {
    fn id(&self) -> u64 {
        self.id
    }
}

impl Question {
    pub fn new(
        pending: Pending,
        origin: Origin,
        redactor: &Redactor,
        paths: &PathShortener,
    ) -> Self {
        let choices = pending.wider.iter().map(|grant| {
            let (grant, scopes) = (grant.clone(), vec![Scope::Session, Scope::Always]);
            let wider = Pending { grant, scopes, wider: Vec::new(), ..pending.clone() };
            Self { is_wider: true, ..Self::new(wider, origin, redactor, paths) }
        });
        let choices = choices.collect();
        let Pending { id, grant, proc, expires, scopes, .. } = pending;
        let safe = |text: &str| escape(&redactor.redact(text)).into_owned();
        let verb = match grant {
            Grant::Read(_) => "read",
            Grant::Write(_) => "write in",
            Grant::Uncover(_) => "uncover",
            Grant::Host { .. } => "connect to",
            Grant::HostPort(_) => "connect to your",
            Grant::Publish(_) => "publish",
            Grant::GitOverSsh { push: true, .. } => "push to",
            Grant::GitOverSsh { push: false, .. } => "fetch from",
            Grant::Credential(_) => "send",
            Grant::RegistryWrite(_) => "write to",
            Grant::Change { .. } => "change",
        };
        let what = format!("{verb} {}", paths.short(&safe(&grant.target())));
        let consequence = format!("If allowed, {}.", grant.consequence());
        let mut entries =
            vec![Paragraph::Heading(what.clone()), Paragraph::Text(consequence, Tone::Plain)];
        if let Grant::Change { diff, .. } = &grant {
            entries.extend(redactor.redact(diff).split_terminator('\n').map(|line| {
                let tone = match line.as_bytes().first() {
                    Some(b'+') => Tone::Good,
                    Some(b'-') => Tone::Warn,
                    _ => Tone::Dim,
                };
                Paragraph::Text(escape(&line.replace('\t', "    ")).into_owned(), tone)
            }));
        }
        let who = match (proc, origin) {
            (Some(proc), _) => format!("{} (pid {})", safe(proc.comm.as_str()), proc.pid),
            (None, Origin::Agent) => "a process inside".into(),
            (None, _) => String::new(),
        };
        Self {
            id,
            origin,
            grant: grant.into(),
            scopes,
            expires,
            who,
            what,
            entries: entries.into(),
            is_wider: false,
            choices,
        }
    }

    /// Asks about the next wider folder, and after the widest about the first path again.
    pub fn next_choice(&mut self) {
        let Some(next) = self.choices.pop_front() else { return };
        let mut choices = std::mem::take(&mut self.choices);
        choices.push_back(std::mem::replace(self, next));
        self.choices = choices;
    }

    /// For a server, says at which URL the host would reach it. `url_of` gives that for a port.
    pub fn show_url(&mut self, url_of: impl Fn(u16) -> String) {
        let Grant::Publish(port) = *self.grant else { return };
        self.what = format!("publish on {}", url_of(port));
        Rc::make_mut(&mut self.entries)[0] = Paragraph::Heading(self.what.clone());
    }

    /// When the countdown next changes.
    pub fn next_second(&self, now: Instant) -> Instant {
        let left = self.expires.saturating_duration_since(now);
        now + Duration::from_nanos(left.subsec_nanos().into()).max(Duration::from_millis(50))
    }

    /// The keys that answer it, each after the prefix.
    pub fn keys(&self) -> Vec<Action> {
        let possible = ANSWERS.iter().filter(|(_, scope)| self.scopes.contains(scope));
        let mut keys: Vec<_> = possible.map(|(action, _)| *action).chain([Action::Deny]).collect();
        keys.sort_by_key(|action| *action == Action::Everywhere);
        keys
    }

    /// The banner of an offer: the reason, then the key that accepts it and what that allows.
    pub fn offer(&self, columns: u16, settings: &Settings) -> Vec<Line<'static>> {
        let (keymap, theme) = (&settings.keymap, &settings.theme);
        let Some(key) = keymap.label(Action::Accept) else { return Vec::new() };
        let (why, what) = match *self.grant {
            Grant::Publish(_) => ("A server inside is listening.", self.what.clone()),
            Grant::Uncover(_) => ("Its login for that port is made up.", self.what.clone()),
            _ => ("The agent cannot see what you pasted.", format!("let it {}", self.what)),
        };
        let entries =
            [Paragraph::Field(format!("{} {key}", label(keymap.prefix)), what, Tone::Plain)];
        [Line::styled(why, theme.faint)]
            .into_iter()
            .chain(lay_out(&entries, columns, theme))
            .collect()
    }

    /// The banner of a request, shortened to `rows` lines where possible. `open` is false once the
    /// request has expired or was withdrawn. `others` counts the requests queued behind it.
    pub fn banner(
        &self,
        (columns, rows): (u16, usize),
        open: bool,
        others: usize,
        now: Instant,
        settings: &Settings,
    ) -> Vec<Line<'static>> {
        let theme = &settings.theme;
        let left = self.expires.saturating_duration_since(now);
        let (title, style) = match self.origin {
            _ if !open && left.is_zero() => (" EXPIRED ", theme.faint),
            _ if !open => (" WITHDRAWN ", theme.faint),
            Origin::Agent => (" REQUEST ", theme.request),
            _ => (" ALLOW? ", theme.request),
        };
        let more = if others > 0 { format!(" +{others}") } else { String::new() };
        let time = if open { format!(" {}s{more}", left.as_secs()) } else { more };
        let room = usize::from(columns).saturating_sub(title.len() + time.len() + 1);
        let who = pad(&self.who, room);
        let head = vec![
            Span::styled(title, style),
            format!(" {who}").into(),
            Span::styled(time, theme.faint),
        ];

        let prefix = Line::from(vec![
            Span::styled(label(settings.keymap.prefix), theme.key),
            " then".into(),
        ]);
        let choice = self.choices.front().zip(settings.keymap.label(Action::Folder));
        let mut keys = flow([prefix].into_iter().chain(hints(&self.keys(), settings)), columns);
        if let Some((next, key)) = choice {
            let key = format!("{} {key}", label(settings.keymap.prefix));
            let field = [Paragraph::Field(key, format!("instead: {}", next.what), Tone::Dim)];
            keys.extend(lay_out(&field, columns, theme));
        }
        let room = rows.saturating_sub(keys.len() + 1).max(2);
        let mut body: Vec<_> = lay_out(&self.entries, columns, theme).take(room + 1).collect();
        if body.len() > room {
            body.truncate(room - 1);
            let key = settings.keymap.label(Action::Inspect).unwrap_or_default();
            let words = format!("… there is more: {} {key}", label(settings.keymap.prefix));
            body.push(Line::styled(words, theme.warning));
        }
        if !open {
            keys.fill(Line::default());
        }
        [head.into()].into_iter().chain(body).chain(keys).collect()
    }
}
