//! The report as one page with no script and no outside resource.

use std::io;

use askama::Template;
use jiff::Timestamp;

use super::Report;
use super::document::Section;
use crate::state::{Filter, RowSet, Tone, duration};
use crate::store::SessionFiles;

/// Slices of time in each lane.
const SLICES: usize = 120;
/// The most events that the timeline lists. In a longer log it leaves out the routine ones.
const LISTED: usize = 500;

#[derive(Template)]
#[template(
    ext = "html",
    source = r##"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{{ report.title() }}</title>
<style>{{ style|safe }}</style>
<h1>{{ report.title() }}</h1>
<p class="badges">{% for badge in report.badges %}<span{% if badge.as_str() == "chain: broken" %} class="fault"{% endif %}>{{ badge }}</span> {% endfor %}</p>
<nav>{% for section in sections %}<a href="#s{{ loop.index }}">{{ section.title }}</a> {% endfor %}</nav>
{% for section in sections -%}
<h2 id="s{{ loop.index }}">{{ section.title }}</h2>
{% for note in section.notes %}<p>{{ note }}</p>
{% endfor -%}
{% for table in section.tables -%}
<div class="rows"><table>
{% if table.has_header() %}<thead><tr>{% for name in table.header %}<th>{{ name }}</th>{% endfor %}</tr></thead>{% endif %}
{% for row in table.rows %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table></div>
{% if let Some(note) = table.cap_note() %}<p class="Warn">{{ note }}</p>{% endif %}
{%- endfor %}
{%- if section.title == "Network" %}
<h2>Timeline</h2>
<div class="lanes">
{% for lane in timeline.lanes %}<span>{{ lane.name }}</span>
{% if lane.watched || !lane.bars().is_empty() -%}
<svg class="{{ "{:?}"|format(lane.tone) }}" viewBox="0 0 {{ lane.counts.len() }} 10" preserveAspectRatio="none" role="img" aria-label="{{ lane.name }} over time">
{%- for (slice, height) in lane.bars() %}<rect x="{{ slice }}" y="{{ 10 - height }}" width="0.8" height="{{ height }}"/>{% endfor -%}
</svg>
{% else %}<span class="Dim">no signal</span>
{% endif %}{% endfor -%}
<span></span><span class="axis"><span>start</span><span>{{ timeline.length }}</span></span>
</div>
<div class="rows"><table>
<thead><tr><th>After</th><th>Program</th><th>Event</th><th>Target</th><th>Note</th></tr></thead>
{% for (tone, row) in timeline.rows %}<tr class="{{ "{:?}"|format(tone) }}">{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table></div>
<p class="Dim">{{ timeline.rows.len() }} of {{ report.chain.events }} lines of the log are listed; <code>vetto events</code> prints them all.</p>
{% endif -%}
{% endfor -%}
</html>
"##
)]
struct HtmlPage<'a> {
    report: &'a Report,
    style: &'a str,
    sections: Vec<Section>,
    timeline: Timeline,
}

struct TimelineLane {
    name: &'static str,
    set: RowSet,
    tone: Tone,
    watched: bool,
    counts: [u64; SLICES],
}

impl TimelineLane {
    /// Each slice that has events, with a height of 3 to 10, so that a single one still shows.
    fn bars(&self) -> Vec<(usize, u64)> {
        let most = self.counts.iter().copied().max().unwrap_or(0);
        let busy = self.counts.iter().enumerate().filter(|(_, count)| **count > 0);
        busy.map(|(slice, count)| (slice, 3 + 7 * count / most)).collect()
    }
}

struct Timeline {
    length: String,
    lanes: Vec<TimelineLane>,
    rows: Vec<(Tone, [String; 5])>,
}

fn timeline(report: &Report, session: &SessionFiles) -> io::Result<Timeline> {
    let start = report.session.first_event.unwrap_or_default();
    let since = |ts: Timestamp| ts.max(start).duration_since(start).unsigned_abs();
    let length = since(report.session.last_event.unwrap_or_default());
    let sees_files = report.denials.files.is_some();
    let lane =
        |name, set, tone, watched| TimelineLane { name, set, tone, watched, counts: [0; SLICES] };
    let mut lanes = vec![
        lane("denials", RowSet::Alarms, Tone::Bad, sees_files),
        lane("losses", Filter::Degraded.into(), Tone::Warn, true),
        lane("processes", Filter::Exec.into(), Tone::Plain, report.processes.is_some()),
        lane("files", Filter::Files.into(), Tone::Plain, sees_files),
        lane("network", Filter::Net.into(), Tone::Plain, true),
    ];
    let short = report.chain.events <= 4 * LISTED as u64;
    let (mut listed, mut secrets) = (Vec::new(), 0);
    let mut rows = session.rows().map_err(io::Error::other)?;
    while let Some(raw) = rows.read()? {
        let (tags, after) = (raw.tags(), since(raw.time));
        let slice = ((after.div_duration_f64(length) * SLICES as f64) as usize).min(SLICES - 1);
        lanes.iter_mut().filter(|lane| tags.has(lane.set)).for_each(|lane| lane.counts[slice] += 1);
        // Secret denials have their own limit, so that other events cannot push them out.
        let secret = tags.has(Filter::Secret.into()) && tags.has(RowSet::Alarms);
        let has_room = if secret { secrets < LISTED } else { listed.len() - secrets < LISTED };
        if has_room && (short || raw.routine_tags().is_none()) {
            let row = raw.parse();
            let description = row.describe();
            if description.tone != Tone::Dim {
                let proc = row.event().and_then(|event| event.proc.as_ref());
                let program = proc.map(|proc| proc.comm.to_string()).unwrap_or_default();
                let after = format!("{:.3}s", after.as_secs_f64());
                listed.push((
                    description.tone,
                    [after, program, description.verb.into(), description.target, description.note],
                ));
                secrets += usize::from(secret);
            }
        }
    }
    Ok(Timeline { length: duration(length), lanes, rows: listed })
}

pub(super) fn page(report: &Report, session: &SessionFiles) -> io::Result<String> {
    let timeline = timeline(report, session)?;
    let page = HtmlPage {
        report,
        style: include_str!("page.css"),
        sections: report.all_sections(),
        timeline,
    };
    page.render().map_err(io::Error::other)
}
