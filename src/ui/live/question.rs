//! What the user is asked, and the banner that asks it.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use ratatui::text::{Line, Span};

use super::banner::{Banner, Identified};
use crate::policy::{Grant, Scope};
use crate::session::api::messages::Request;
use crate::state::Tone;
use crate::ui::Settings;
use crate::ui::action::Action;
use crate::ui::keymap::label;
use crate::ui::view::help::Overlay;
use crate::ui::view::sheet::{Paragraph, Sheet, lay_out};
use crate::ui::view::text::{PathShortener, pad};
use crate::ui::view::{flow, hints};

/// Each answer that allows, with how long it lasts.
const ANSWERS: [(Action, Scope); 4] = [
    (Action::Once, Scope::Once),
    (Action::Session, Scope::Session),
    (Action::Always, Scope::Always),
    (Action::Everywhere, Scope::Everywhere),
];

/// The answer that `action` gives, if it is one: the scope to allow for, or `None` to deny.
pub fn scope_of(action: Action) -> Option<Option<Scope>> {
    let scope = ANSWERS.iter().find(|(answer, _)| *answer == action).map(|(_, scope)| *scope);
    (scope.is_some() || action == Action::Deny).then_some(scope)
}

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
    /// What is given if the user agrees. Absent where a call waits, which the id then names.
    pub grant: Option<Rc<Grant>>,
    pub scopes: Vec<Scope>,
    pub expires: Instant,
    /// The process that asks, and what it asks for. Both are redacted and escaped.
    who: String,
    pub what: String,
    pub entries: Rc<[Paragraph]>,
    /// Above 0, it is about that one of the folders around the path that was asked for.
    pub choice: usize,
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
        request: &Request,
        origin: Origin,
        grant: Option<Grant>,
        paths: &PathShortener,
        expires: Instant,
    ) -> Self {
        let choices = request.wider.iter().zip(1..).map(|(target, choice)| {
            let (target, scopes) = (target.clone(), vec![Scope::Session, Scope::Always]);
            let wider = Request { target, scopes, wider: Vec::new(), ..request.clone() };
            Self { choice, ..Self::new(&wider, origin, None, paths, expires) }
        });
        let what = format!("{} {}", request.verb, paths.short(&request.target));
        let consequence = format!("If allowed, {}.", request.consequence);
        let diff = request.diff.iter().map(|line| {
            let tone = match line.as_bytes().first() {
                Some(b'+') => Tone::Good,
                Some(b'-') => Tone::Warn,
                _ => Tone::Dim,
            };
            Paragraph::Text(line.clone(), tone)
        });
        let entries = [Paragraph::Heading(what.clone()), Paragraph::Text(consequence, Tone::Plain)];
        let unknown = if origin == Origin::Agent { "a process inside" } else { "" };
        Self {
            id: request.id,
            origin,
            grant: grant.map(Rc::new),
            scopes: request.scopes.clone(),
            expires,
            who: request.who.clone().unwrap_or(unknown.into()),
            what,
            entries: entries.into_iter().chain(diff).collect(),
            choice: 0,
            choices: choices.collect(),
        }
    }

    /// `now` is this moment on both clocks.
    pub fn set_expiry(&mut self, expires: Timestamp, (now, clock): (Instant, Timestamp)) {
        self.expires = now + Duration::try_from(expires.duration_since(clock)).unwrap_or_default();
        self.choices.iter_mut().for_each(|choice| choice.expires = self.expires);
    }

    /// For a server, says at which URL the host would reach it. `url_of` gives that for a port.
    pub fn show_url(&mut self, url_of: impl Fn(u16) -> String) {
        let Some(&Grant::Publish(port)) = self.grant.as_deref() else { return };
        self.what = format!("publish on {}", url_of(port));
        Rc::make_mut(&mut self.entries)[0] = Paragraph::Heading(self.what.clone());
    }

    /// The whole request, with its diff.
    pub fn overlay(&self) -> Overlay {
        Overlay::new("request", Sheet::new(self.entries.to_vec()), 120)
    }

    /// Asks about the next wider folder, and after the widest about the first path again.
    fn next_choice(&mut self) {
        let Some(next) = self.choices.pop_front() else { return };
        let mut choices = std::mem::take(&mut self.choices);
        choices.push_back(std::mem::replace(self, next));
        self.choices = choices;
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
        let (why, what) = match self.grant.as_deref() {
            Some(Grant::Publish(_)) => ("A server inside is listening.", self.what.clone()),
            Some(Grant::Uncover(_)) => ("Its login for that port is made up.", self.what.clone()),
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
    fn banner(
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
        let time = match left.as_secs() {
            _ if !open => more,
            seconds @ ..100 => format!(" {seconds}s{more}"),
            seconds => format!(" {}m{more}", seconds / 60),
        };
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

/// In each of these, `seen` is the request that was on the screen when the prefix was pressed.
impl Banner<Question> {
    /// Takes the open question out of `waiting` to be answered with `scope`, or says why not.
    pub fn answer(
        &mut self,
        waiting: &mut Vec<Question>,
        seen: Option<u64>,
        scope: Option<Scope>,
    ) -> Result<Question, &'static str> {
        let question = self.open().ok_or("no request is waiting")?.clone();
        if Some(question.id) != seen {
            return Err("not answered: this request came after the prefix");
        }
        if scope.is_some_and(|scope| !question.scopes.contains(&scope)) {
            return Err("that answer is not possible for this request");
        }
        waiting.retain(|other| other.id != question.id);
        self.clear();
        Ok(question)
    }

    /// Has the open question ask about the next wider folder.
    pub fn next_choice(&self, waiting: &mut [Question], seen: Option<u64>) {
        if self.open().is_some_and(|open| Some(open.id) == seen) {
            waiting.iter_mut().filter(|it| Some(it.id) == seen).for_each(Question::next_choice);
        }
    }

    /// The banner in `room` columns and rows, where `waiting` questions wait in all.
    pub fn lines(
        &self,
        room: (u16, usize),
        waiting: usize,
        now: Instant,
        settings: &Settings,
    ) -> Vec<Line<'static>> {
        let is_open = self.open().is_some();
        let others = waiting.saturating_sub(is_open.into());
        self.shown()
            .map(|shown| shown.banner(room, is_open, others, now, settings))
            .unwrap_or_default()
    }
}
