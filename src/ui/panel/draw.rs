//! Draws the event pane.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::{Body, Facts, Panel, TABS, Target, items};
use crate::state::{DenialKind, Filter, Select, SessionState};
use crate::ui::Settings;
use crate::ui::action::Action;
use crate::ui::layout::{take_bottom, take_top};
use crate::ui::view::item::{Item, Link};
use crate::ui::view::text::{Paths, fit, number};
use crate::ui::view::{inset, rule};

const MOST_PINNED: usize = 6;

/// The newest alarms, with half of the places kept for secrets, which no flood may push out.
fn worth_pinning(state: &SessionState) -> Vec<Item> {
    let (denials, paths) = (state.denials(), Paths::of(state));
    let alarms = || denials.iter().filter(|denial| !denial.first.expected);
    let secrets = alarms().filter(|denial| denial.kind == DenialKind::Secret).rev();
    let mut chosen: Vec<_> = secrets.take(MOST_PINNED / 2).collect();
    let mut rest: Vec<_> =
        alarms().filter(|denial| chosen.iter().all(|c| c.row != denial.row)).collect();
    rest.sort_unstable_by_key(|denial| std::cmp::Reverse(denial.row));
    chosen.extend(rest.into_iter().take(MOST_PINNED - chosen.len()));
    let item = |denial: &crate::state::Refused| Item {
        time: Some(denial.ts),
        who: Some(crate::state::join(&denial.programs)),
        note: items::times(denial.count).trim().to_owned(),
        ..items::refused(denial, &paths)
    };
    chosen.into_iter().map(item).collect()
}

impl Panel {
    /// The keys worth naming on the page that is shown.
    pub fn hints(&self) -> &'static [Action] {
        use Action::*;
        match self.list() {
            None => &[Out, NextDenial, Export],
            Some(_) if self.on_timeline() => &[In, Denials, Search, NextFilter, Export],
            Some(_) => &[In, Out, Search, Export],
        }
    }

    /// `marked` shows the selection.
    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        mut area: Rect,
        marked: bool,
        facts: &Facts,
        settings: &Settings,
    ) {
        self.targets.clear();
        self.draw_tabs(buf, take_top(&mut area, 1), marked, settings);
        let header = take_top(&mut area, 1);
        if self.on_timeline() {
            self.draw_filters(buf, header, facts, settings);
            if buf.area.height >= 36 {
                let line = Line::styled("─".repeat(area.width.into()), settings.theme.border);
                line.render(take_top(&mut area, 1), buf);
            }
            self.draw_pinned(buf, &mut area, facts, settings);
        } else {
            let titles: Vec<_> =
                self.pages[self.tab].iter().map(|page| page.title.as_str()).collect();
            let trail =
                fit(&titles.join(" › "), header.width.saturating_sub(4).into()).into_owned();
            rule(buf, header, vec![trail.into()], settings);
        }
        if let Link::Process(id) = self.page().about
            && let Some(process) = facts.state.processes.get(id)
        {
            items::process(process, facts.state).draw(buf, take_top(&mut area, 1), false, settings);
            rule(buf, take_top(&mut area, 1), vec!["its events".into()], settings);
        }
        let remark = self.remark(facts);
        if !remark.is_empty() {
            let line = Line::styled(remark, settings.theme.warning);
            line.render(inset(take_bottom(&mut area, 1)), buf);
        }
        self.list_area = area;
        match self.body() {
            Body::List(list) => list.draw(buf, area, marked, facts, settings),
            Body::Sheet(sheet) => sheet.draw(buf, inset(area), &settings.theme),
        }
    }

    /// Says why the list is not simply everything, up to now.
    fn remark(&self, facts: &Facts) -> String {
        let Some(list) = self.list() else { return String::new() };
        let (len, mut parts) = (list.len(facts), Vec::new());
        if !list.search().is_empty() && self.page().about == Link::Itself {
            parts.push(format!(
                "{} with “{}”",
                number(len as u64),
                crate::redact::escape(list.search())
            ));
        }
        if self.on_timeline() && facts.reached.is_none() && !list.cursor.following() {
            parts.push(match list.cursor.unseen(len) {
                0 => "not following".into(),
                unseen => format!("↓ {} new", number(unseen as u64)),
            });
        }
        let expected =
            facts.log.count(Filter::Deny).saturating_sub(facts.log.count(Select::Alarms));
        if self.on_timeline()
            && self.filter == Some(Filter::Deny)
            && expected > 0
            && parts.is_empty()
        {
            parts.push(format!("{} expected, so no alarm", number(expected as u64)));
        }
        parts.join("  ")
    }

    /// Draws as many of `parts` as fit, and makes them clickable.
    fn draw_strip(&mut self, buf: &mut Buffer, area: Rect, gap: u16, parts: Vec<(Line, Target)>) {
        let mut rest = inset(area);
        for (line, target) in parts {
            let width = line.width() as u16;
            if width > rest.width {
                break;
            }
            line.render(rest, buf);
            self.targets.push((Rect { width, ..rest }, target));
            let step = rest.width.min(width + gap);
            (rest.x, rest.width) = (rest.x + step, rest.width - step);
        }
    }

    fn draw_tabs(&mut self, buf: &mut Buffer, area: Rect, marked: bool, settings: &Settings) {
        let theme = &settings.theme;
        let tabs = TABS.iter().enumerate().map(|(index, &action)| {
            let style = if index == self.tab { theme.heading.underlined() } else { theme.faint };
            let key = settings.keymap.label(action).filter(|_| area.width >= 50);
            let key = key
                .map(|key| Span::styled(key + " ", if marked { theme.key } else { theme.faint }));
            let name = Span::styled(action.command().hint, style);
            (Line::from_iter(key.into_iter().chain([name])), Target::Act(action))
        });
        self.draw_strip(buf, area, if area.width >= 38 { 2 } else { 1 }, tabs.collect());
    }

    fn draw_filters(&mut self, buf: &mut Buffer, area: Rect, facts: &Facts, settings: &Settings) {
        let theme = &settings.theme;
        let mut filters: Vec<_> = [None].into_iter().chain(Filter::ALL.map(Some)).collect();
        // The one in use is never among those that there is no room for.
        filters[1..].sort_by_key(|&filter| filter != self.filter);
        let parts = filters.into_iter().map(|filter| {
            let name = filter.map_or("all".into(), |filter| filter.to_string());
            let count = facts.state.count(filter).map(|_| facts.log.count(filter));
            let text =
                count.map_or(name.clone(), |count| format!("{name} {}", number(count as u64)));
            let style = match filter {
                Some(_) if filter == self.filter => theme.key.reversed(),
                None if filter == self.filter => theme.accent,
                _ => theme.faint,
            };
            (Line::from(Span::styled(text, style)), Target::Filter(filter))
        });
        self.draw_strip(buf, area, 2, parts.collect());
    }

    /// Keeps denials in sight after routine events have pushed them out of the list.
    fn draw_pinned(
        &mut self,
        buf: &mut Buffer,
        area: &mut Rect,
        facts: &Facts,
        settings: &Settings,
    ) {
        let alarms = facts.state.denial_counts().alarms();
        if std::mem::replace(&mut self.pinned.1, alarms) != alarms {
            self.pinned.0 = worth_pinning(facts.state);
        }
        let mut shown: Vec<_> = self.pinned.0.iter().take(usize::from(area.height) / 4).collect();
        if shown.is_empty() || self.filter == Some(Filter::Deny) {
            return;
        }
        shown.sort_by_key(|item| item.time);
        let mut place = take_bottom(area, shown.len() + 1);
        rule(
            buf,
            take_top(&mut place, 1),
            vec![Span::styled("latest denials", settings.theme.danger)],
            settings,
        );
        for (item, line) in shown.into_iter().zip(place.rows()) {
            item.draw(buf, line, false, settings);
            self.targets.push((line, Target::Open(item.link.clone())));
        }
    }
}
