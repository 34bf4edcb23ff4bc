//! A snapshot on the screen. Every text passes through [`Scene::put`], which makes it safe.

use jiff::Timestamp;
use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use waitfold_core::outcome::Progress;
use waitfold_core::text;

use super::fit::{cut, shares, width, wrap};
use super::model::{Page, Row, Section, Snapshot, Tone};
use super::view::{Pager, View};

/// From this width on, the selected row's page is shown beside the list.
const SPLIT_WIDTH: u16 = 150;
const STATE_WIDTH: u16 = 11;
const CLOCK_WIDTH: u16 = 11;
const BAR_CELLS: usize = 5;
const PLAIN: Style = Style::new();
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dim();
const LIST_KEYS: [(&str, &str); 7] = [
    ("↑↓", "move"),
    ("tab", "section"),
    ("enter", "open"),
    ("c", "cancel"),
    ("s", "signal"),
    ("m", "message"),
    ("q", "quit"),
];
const PAGE_KEYS: [(&str, &str); 4] = [("↑↓", "scroll"), ("space", "page"), ("g G", "start, end"), ("esc", "back")];
const NOTHING_YET: [&str; 4] = [
    "Nothing yet. Waits, agents, jobs, rooms and squads appear here as they start.",
    "",
    "  waitfold run -- make test    runs a job",
    "  waitfold setup HOST          lets a host report its agents",
];

pub struct Scene<'a> {
    pub snapshot: &'a Snapshot,
    pub page: &'a dyn Fn(&Row) -> Page,
    pub now: Timestamp,
    pub has_colour: bool,
}

/// Takes up to `count` lines off the top of `area`.
fn take_lines(area: &mut Rect, count: usize) -> Rect {
    let taken = Rect { height: count.min(area.height.into()) as u16, ..*area };
    area.y = taken.bottom();
    area.height -= taken.height;
    taken
}

/// Takes up to `count` columns off the left of `area`.
fn take_columns(area: &mut Rect, count: usize) -> Rect {
    let taken = Rect { width: count.min(area.width.into()) as u16, ..*area };
    area.x = taken.right();
    area.width -= taken.width;
    taken
}

fn bar(Progress { ready, required, .. }: Progress) -> String {
    let count = format!("{ready}/{required}");
    let cells = required.clamp(1, BAR_CELLS);
    let full = (ready.saturating_mul(cells) / required.max(1)).min(cells);
    let bar = format!("{}{} {count}", "■".repeat(full), "□".repeat(cells - full));
    if width(&bar) > STATE_WIDTH.into() { count } else { bar }
}

impl Scene<'_> {
    /// Writes `text` at the start of `line`, and leaves the rest in `line`.
    fn put(&self, buffer: &mut Buffer, line: &mut Rect, text: &str, style: Style) {
        let shown = cut(&text::readable(&text::head(text, 4 * usize::from(line.width))), line.width.into());
        let place = take_columns(line, width(&shown));
        if !place.is_empty() {
            let style = if self.has_colour { style } else { Style { fg: None, ..style } };
            buffer.set_stringn(place.x, place.y, shown, place.width.into(), style);
        }
    }

    pub fn draw(&self, frame: &mut Frame<'_>, view: &mut View) {
        let mut body = frame.area();
        let header = take_lines(&mut body, 1);
        let mut footer = body;
        let height = body.height.saturating_sub(1);
        body = take_lines(&mut footer, height.into());
        let buffer = frame.buffer_mut();
        self.header(buffer, header);
        let problem = self.snapshot.problem.as_deref().unwrap_or_default();
        for line in wrap(problem, body.width.into()) {
            self.put(buffer, &mut take_lines(&mut body, 1), &line, PLAIN.fg(Color::Red));
        }
        let row = view.row(self.snapshot);
        // The page of a row that has gone must not turn into another's.
        if row.map(|row| &row.item) != view.selected.as_ref() {
            view.pager = None;
        }
        match (row, &mut view.pager) {
            (None, _) if !problem.is_empty() => {}
            (None, _) => {
                for (mut line, text) in body.rows().skip(1).zip(NOTHING_YET) {
                    self.put(buffer, &mut line, text, PLAIN);
                }
            }
            (Some(row), Some(pager)) => self.page(buffer, body, row, pager),
            (Some(row), None) if body.width >= SPLIT_WIDTH => {
                let columns = usize::from(body.width) * 3 / 5;
                self.list(buffer, take_columns(&mut body, columns), row);
                for mut line in take_columns(&mut body, 3).rows() {
                    self.put(buffer, &mut line, " │", DIM);
                }
                self.page(buffer, body, row, &mut Pager::default());
            }
            (Some(row), None) => self.list(buffer, body, row),
        }
        self.footer(frame, footer, view);
    }

    fn header(&self, buffer: &mut Buffer, mut line: Rect) {
        self.put(buffer, &mut line, "waitfold  ", BOLD);
        let stuck = self.snapshot.rows().filter(|row| row.tone == Tone::Stuck).count();
        if stuck > 0 {
            self.put(buffer, &mut line, &format!("{stuck} may need you  "), BOLD.fg(Color::Yellow));
        }
        let gap = usize::from(line.width).saturating_sub(width(&self.snapshot.store));
        take_columns(&mut line, gap);
        self.put(buffer, &mut line, &self.snapshot.store, DIM);
    }

    fn footer(&self, frame: &mut Frame<'_>, mut line: Rect, view: &mut View) {
        let buffer = frame.buffer_mut();
        match (&mut view.prompt, &view.notice) {
            (Some(prompt), _) => {
                self.put(buffer, &mut line, &prompt.question, BOLD);
                let typed = text::printable(prompt.action.typed().map_or("", |typed| typed));
                let end: String = typed.chars().rev().take(line.width.into()).collect();
                let end: String = cut(&end, line.width.saturating_sub(1).into()).chars().rev().collect();
                self.put(buffer, &mut line, &end, PLAIN);
                frame.set_cursor_position((line.x, line.y));
            }
            (_, Some(Ok(done))) => self.put(buffer, &mut line, done, PLAIN.fg(Color::Green)),
            (_, Some(Err(error))) => self.put(buffer, &mut line, &error.to_string(), BOLD.fg(Color::Red)),
            (None, None) => {
                for (key, effect) in if view.pager.is_some() { &PAGE_KEYS[..] } else { &LIST_KEYS } {
                    self.put(buffer, &mut line, key, BOLD);
                    self.put(buffer, &mut line, &format!(" {effect}  "), DIM);
                }
            }
        }
    }

    /// `title ──── remark`
    fn rule(&self, buffer: &mut Buffer, mut line: Rect, title: &str, remark: &str) {
        self.put(buffer, &mut line, title, BOLD);
        let remark = if remark.is_empty() { String::new() } else { format!(" {remark}") };
        let length = usize::from(line.width).saturating_sub(width(&remark) + 1);
        self.put(buffer, &mut line, &format!(" {}{remark}", "─".repeat(length)), DIM);
    }

    fn list(&self, buffer: &mut Buffer, mut area: Rect, selected: &Row) {
        let sections = &self.snapshot.sections;
        // A blank line goes between sections where there is room to spare.
        let gap = usize::from(area.height >= 32);
        let need = |section: &Section| {
            (section.rows.iter().rposition(Row::is_live).map_or(1, |last| last + 1), section.rows.len())
        };
        let room = (usize::from(area.height) + gap).saturating_sub(sections.len() * (1 + gap));
        let heights = shares(room, &sections.iter().map(need).collect::<Vec<_>>());
        let longest = self.snapshot.rows().map(|row| width(&row.branch) + width(&row.name)).max().unwrap_or(0);
        let name_width = longest.max(10).min(usize::from(area.width) / 4);
        for (Section { title, rows }, height) in sections.iter().zip(heights) {
            let position = rows.iter().position(|row| row.item == selected.item);
            let first = position.map_or(0, |position| (position + 1).saturating_sub(height));
            let live = rows.iter().filter(|row| row.is_live()).count();
            let mut remark = Vec::new();
            if live > 0 {
                remark.push(format!("{live} live"));
            }
            if height < rows.len() {
                remark.push(format!("{}-{} of {}", first + 1, first + height, rows.len()));
            }
            self.rule(buffer, take_lines(&mut area, 1), title, &remark.join(" · "));
            for (row, line) in rows.iter().skip(first).zip(take_lines(&mut area, height).rows()) {
                self.row(buffer, line, row, name_width);
                if row.item == selected.item {
                    // One colour, since reversed ones would make a patchwork.
                    buffer.set_style(line, Style::reset().reversed());
                }
            }
            take_lines(&mut area, gap);
        }
    }

    fn row(&self, buffer: &mut Buffer, mut line: Rect, row: &Row, name_width: usize) {
        let (mark, style) = match row.tone {
            Tone::Busy => ("●", PLAIN.fg(Color::Cyan)),
            Tone::Stuck => ("!", BOLD.fg(Color::Yellow)),
            Tone::Good => ("✓", PLAIN.fg(Color::Green)),
            Tone::Bad => ("✗", PLAIN.fg(Color::Red)),
            Tone::Quiet => ("·", DIM),
            Tone::Heading => ("", DIM),
        };
        self.put(buffer, &mut take_columns(&mut line, 2), mark, style);
        let mut name = take_columns(&mut line, name_width);
        self.put(buffer, &mut name, &row.branch, DIM);
        self.put(buffer, &mut name, &row.name, PLAIN);
        take_columns(&mut line, 2);
        let state = row.progress.map_or_else(|| row.state.clone(), bar);
        self.put(buffer, &mut take_columns(&mut line, STATE_WIDTH.into()), &state, style);
        let words = if row.is_live() { PLAIN } else { DIM };
        self.put(buffer, &mut line, &format!("{:>1$}  ", row.clock.show(self.now), CLOCK_WIDTH.into()), words);
        self.put(buffer, &mut line, &row.note.split_whitespace().collect::<Vec<_>>().join(" "), words);
    }

    fn page(&self, buffer: &mut Buffer, mut area: Rect, row: &Row, pager: &mut Pager) {
        let page = (self.page)(row);
        let title = take_lines(&mut area, 1);
        for fact in wrap(&row.facts.join("\n"), area.width.into()) {
            self.put(buffer, &mut take_lines(&mut area, 1), &fact, DIM);
        }
        take_lines(&mut area, 1);
        let lines = wrap(&page.text, area.width.into());
        let height = usize::from(area.height);
        let last_top = lines.len().saturating_sub(height);
        // Whoever scrolls to a log's end follows it again.
        let top = pager.top.filter(|top| !page.is_log || *top < last_top);
        *pager = Pager { top, shown_top: top.unwrap_or(if page.is_log { last_top } else { 0 }).min(last_top), height };
        let mut remark = vec![row.state.clone(), row.clock.show(self.now)];
        remark.retain(|part| !part.is_empty());
        if last_top > 0 {
            remark.push(format!("{}-{} of {}", pager.shown_top + 1, pager.shown_top + height, lines.len()));
        }
        self.rule(buffer, title, &row.name, &remark.join(" · "));
        for (text, mut line) in lines.iter().skip(pager.shown_top).zip(area.rows()) {
            self.put(buffer, &mut line, text, PLAIN);
        }
    }
}
