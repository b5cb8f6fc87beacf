//! Draws the event pane.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::{ClickTarget, PageContent, Panel, SessionData, TABS, items};
use crate::state::{DenialKind, Filter, RowSet, SessionState};
use crate::ui::Settings;
use crate::ui::action::Action;
use crate::ui::layout::{take_bottom, take_top};
use crate::ui::view::item::{Item, Subject};
use crate::ui::view::text::{PathShortener, fit, number};
use crate::ui::view::{inset, rule};

const MAX_PINNED: usize = 6;

/// The newest unexpected denials. Half of the places are reserved for secrets, so that a flood of
/// other denials cannot push them out.
fn worth_pinning(state: &SessionState) -> Vec<Item> {
    let (denials, paths) = (state.denials(), PathShortener::of(state));
    let alarms = || denials.iter().filter(|denial| !denial.first.expected);
    let secrets = alarms().filter(|denial| denial.kind == DenialKind::Secret).rev();
    let mut chosen: Vec<_> = secrets.take(MAX_PINNED / 2).collect();
    let mut rest: Vec<_> =
        alarms().filter(|denial| chosen.iter().all(|c| c.row != denial.row)).collect();
    rest.sort_unstable_by_key(|denial| std::cmp::Reverse(denial.row));
    chosen.extend(rest.into_iter().take(MAX_PINNED - chosen.len()));
    let item = |denial: &crate::state::DenialSummary| Item {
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
            None if matches!(self.page().about, Subject::Step(_)) => &[In, Undo, Out, Export],
            None => &[Out, NextDenial, Export],
            Some(_) if self.on_steps() => &[In, Undo, Events, Denials, Search],
            Some(_) if self.on_timeline() => &[In, Denials, Search, NextFilter, Export],
            Some(_) => &[In, Out, Search, Export],
        }
    }

    /// Draws the pane. The selection is highlighted only if `marked` is set.
    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        mut area: Rect,
        marked: bool,
        data: &SessionData,
        settings: &Settings,
    ) {
        self.targets.clear();
        self.draw_tabs(buf, take_top(&mut area, 1), marked, settings);
        let header = take_top(&mut area, 1);
        if self.on_steps() {
            Line::styled("─".repeat(area.width.into()), settings.theme.border).render(header, buf);
            self.draw_pinned(buf, &mut area, data, settings);
        } else if self.on_timeline() {
            self.draw_filters(buf, header, data, settings);
            if buf.area.height >= 36 {
                let line = Line::styled("─".repeat(area.width.into()), settings.theme.border);
                line.render(take_top(&mut area, 1), buf);
            }
            self.draw_pinned(buf, &mut area, data, settings);
        } else {
            let titles: Vec<_> =
                self.pages[self.tab].iter().map(|page| page.title.as_str()).collect();
            let trail =
                fit(&titles.join(" › "), header.width.saturating_sub(4).into()).into_owned();
            rule(buf, header, vec![trail.into()], settings);
        }
        if let Subject::Process(id) = self.page().about
            && let Some(process) = data.state.processes.get(id).or(data.whole.processes.get(id))
        {
            items::process(process, data.state).draw(buf, take_top(&mut area, 1), false, settings);
            rule(buf, take_top(&mut area, 1), vec!["its events".into()], settings);
        }
        let remark = self.remark(data);
        if !remark.is_empty() {
            let line = Line::styled(remark, settings.theme.warning);
            line.render(inset(take_bottom(&mut area, 1)), buf);
        }
        self.list_area = area;
        match self.body() {
            PageContent::List(list) => list.draw(buf, area, marked, data, settings),
            PageContent::Sheet(sheet) => sheet.draw(buf, inset(area), &settings.theme),
            PageContent::Step(page) => page.sheet.draw(buf, inset(area), &settings.theme),
        }
    }

    /// A footer for a list that is searched, filtered or scrolled back. Empty otherwise.
    fn remark(&self, data: &SessionData) -> String {
        let Some(list) = self.list() else { return String::new() };
        let (len, mut parts) = (list.len(data), Vec::new());
        if !list.search().is_empty() && self.page().about == Subject::Itself {
            parts.push(format!(
                "{} with “{}”",
                number(len as u64),
                crate::redact::escape(list.search())
            ));
        }
        if self.on_timeline() && data.reached.is_none() && !list.selection.following() {
            parts.push(match list.selection.unseen(len) {
                0 => "not following".into(),
                unseen => format!("↓ {} new", number(unseen as u64)),
            });
        }
        let expected = data.log.count(Filter::Deny).saturating_sub(data.log.count(RowSet::Alarms));
        if self.on_events() && self.filter == Some(Filter::Deny) && expected > 0 && parts.is_empty()
        {
            parts.push(format!("{} expected, so no alarm", number(expected as u64)));
        }
        parts.join("  ")
    }

    /// Draws as many of `parts` as fit, and makes them clickable.
    fn draw_strip(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        gap: u16,
        parts: Vec<(Line, ClickTarget)>,
    ) {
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
            let key = if area.width >= 57 { settings.keymap.label(action) } else { None };
            let key = key
                .map(|key| Span::styled(key + " ", if marked { theme.key } else { theme.faint }));
            let is_short = action == Action::Network && area.width < 40;
            let name = Span::styled(if is_short { "net" } else { action.info().hint }, style);
            (Line::from_iter(key.into_iter().chain([name])), ClickTarget::Act(action))
        });
        // In the narrowest pane, the last view shows only in the first one's place.
        let hidden = usize::from(area.width < 36 && self.tab == TABS.len() - 1);
        let gap = if matches!(area.width, 45..57 | 62..) { 2 } else { 1 };
        self.draw_strip(buf, area, gap, tabs.skip(hidden).collect());
    }

    fn draw_filters(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        data: &SessionData,
        settings: &Settings,
    ) {
        let theme = &settings.theme;
        let mut filters: Vec<_> = [None].into_iter().chain(Filter::ALL.map(Some)).collect();
        // Put the active filter first, so that it shows even in a narrow pane.
        filters[1..].sort_by_key(|&filter| filter != self.filter);
        let parts = filters.into_iter().map(|filter| {
            let name = filter.map_or("all".into(), |filter| filter.to_string());
            let count = data.state.count(filter).map(|_| data.log.count(filter));
            let text =
                count.map_or(name.clone(), |count| format!("{name} {}", number(count as u64)));
            let style = match filter {
                Some(_) if filter == self.filter => theme.key.reversed(),
                None if filter == self.filter => theme.accent,
                _ => theme.faint,
            };
            (Line::from(Span::styled(text, style)), ClickTarget::Filter(filter))
        });
        self.draw_strip(buf, area, 2, parts.collect());
    }

    /// Keeps denials in sight after routine events have pushed them out of the list.
    fn draw_pinned(
        &mut self,
        buf: &mut Buffer,
        area: &mut Rect,
        data: &SessionData,
        settings: &Settings,
    ) {
        let alarms = data.state.denial_counts().alarms();
        if std::mem::replace(&mut self.pinned.1, alarms) != alarms {
            self.pinned.0 = worth_pinning(data.state);
        }
        let mut shown: Vec<_> = self.pinned.0.iter().take(usize::from(area.height) / 4).collect();
        if shown.is_empty() || self.on_events() && self.filter == Some(Filter::Deny) {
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
            self.targets.push((line, ClickTarget::Open(item.link.clone())));
        }
    }
}
