use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::style::Color;
use waitfold_core::agents::State;
use waitfold_core::outcome::Progress;
use waitfold_engine::agents::listing::{Data, Listed};

use super::act::Action;
use super::draw::Scene;
use super::model::{Clock, Item, Page, Row, Section, Snapshot, Tone};
use super::view::{Reaction, View};
use super::{fit, screen, tree};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn at(seconds: i64) -> Timestamp {
    NOW + SignedDuration::from_secs(seconds)
}

fn agent(name: &str, parent: Option<&str>, state: State, summary: Option<&str>) -> Listed {
    let (parent, summary, project) = (parent.map(Into::into), summary.map(Into::into), Some("/src/shop".into()));
    let data = Data { aliases: vec![format!("/root/{name}")], agent_type: None, parent, project, summary };
    let (provider, session) = ("codex".into(), "0199-3f2a1c".into());
    Listed { key: name.into(), state, provider, session, seq: 1, at: at(-75).as_second(), data }
}

fn row(item: fn(String) -> Item, tone: Tone, [name, state, note]: [&str; 3], clock: Clock) -> Row {
    Row {
        clock,
        note: note.into(),
        facts: vec![format!("about {name}")],
        ..Row::new(item(name.into()), tone, name, state)
    }
}

fn busy() -> Snapshot {
    let waiting =
        row(Item::Wait, Tone::Busy, ["codex 3f2a1c", "waiting", "agent review, job build"], Clock::Until(at(552)));
    let waits = vec![
        Row { progress: Some(Progress { ready: 1, required: 3, total: 3 }), ..waiting },
        row(Item::Wait, Tone::Bad, ["shell", "timed out", "http http://localhost:8080/health"], Clock::None),
    ];
    let agents = [
        agent(
            "docs",
            None,
            State::Stopped,
            Some("Rewrote the guide.\n\nTwo links are still broken, and both are in the FAQ."),
        ),
        agent("security", Some("review"), State::Blocked, None),
        agent("review", None, State::Idle, None),
        agent("日本語のレビュー担当者", Some("review"), State::Running, None),
    ];
    let mut jobs =
        vec![row(Item::Job, Tone::Busy, ["build", "running", "Compiling shop v0.4.0"], Clock::Since(at(-3700)))];
    jobs.extend(
        (1..=30).map(|n| row(Item::Job, Tone::Good, [&format!("test-{n}"), "exit 0", "ok"], Clock::Ago(at(-n * 7000)))),
    );
    let rooms = vec![row(Item::Room, Tone::Busy, ["shop", "owned", "ann has the turn, next: bob"], Clock::Ago(at(-4)))];
    jobs.push(row(Item::Job, Tone::Busy, ["ss-k3-api", "running", "Editing refunds.py"], Clock::Since(at(-40))));
    let squad = row(Item::Squad, Tone::Busy, ["ss-k3", "coding", "0 of 1 tasks have ended."], Clock::Since(at(-42)));
    let squads = tree::with_coders(vec![Row { name: "Add refunds".into(), ..squad }], &mut jobs);
    let sections =
        [("Waits", waits), ("Agents", tree::rows(&agents)), ("Jobs", jobs), ("Rooms", rooms), ("Squads", squads)];
    let sections = sections.into_iter().map(|(title, rows)| Section { title, rows }).collect();
    Snapshot { store: "~/.local/state/waitfold/events.sqlite3".into(), sections, ..Snapshot::default() }
}

fn draw(snapshot: &Snapshot, view: &mut View, (columns, lines): (u16, u16), has_colour: bool) -> Buffer {
    let page = |row: &Row| Page {
        text: (1..=100).map(|n| format!("{n}\t{}\n", row.note)).collect(),
        is_log: matches!(row.item, Item::Job(_)),
    };
    let mut terminal = Terminal::new(TestBackend::new(columns, lines)).unwrap();
    terminal.draw(|frame| Scene { snapshot, page: &page, now: NOW, has_colour }.draw(frame, view)).unwrap();
    terminal.backend().buffer().clone()
}

fn picture(snapshot: &Snapshot, view: &mut View, size: (u16, u16)) -> String {
    let buffer = draw(snapshot, view, size, true);
    let line = |cells: &[ratatui::buffer::Cell]| {
        let (mut shown, mut column) = (String::new(), 0);
        while let Some(cell) = cells.get(column) {
            shown += cell.symbol();
            column += fit::width(cell.symbol()).max(1);
        }
        format!("{}\n", shown.trim_end())
    };
    buffer.content.chunks(size.0.into()).map(line).collect()
}

/// Gives the last key's reaction.
fn press(view: &mut View, snapshot: &Snapshot, keys: &str) -> Reaction {
    let code = |key| match key {
        '\n' => KeyCode::Enter,
        '\t' => KeyCode::Tab,
        '\x1b' => KeyCode::Esc,
        '\x08' => KeyCode::Backspace,
        letter => KeyCode::Char(letter),
    };
    keys.chars().fold(Reaction::Nothing, |_, key| view.press(code(key).into(), snapshot))
}

#[test]
fn the_screens_are_as_recorded() {
    for (name, keys, size) in
        [("list-80x24", "", (80, 24)), ("log-80x24", "\t\t\n", (80, 24)), ("list-200x50", "\t\t", (200, 50))]
    {
        let (snapshot, mut view) = (busy(), View::default());
        press(&mut view, &snapshot, keys);
        let (drawn, path) =
            (picture(&snapshot, &mut view, size), format!("{}/src/top/screens/{name}.txt", env!("CARGO_MANIFEST_DIR")));
        if std::env::var_os("WAITFOLD_REGENERATE").is_some() {
            std::fs::write(&path, &drawn).unwrap();
        }
        let recorded = std::fs::read_to_string(path).unwrap();
        assert!(drawn.lines().eq(recorded.lines()), "{name} has changed; WAITFOLD_REGENERATE=1 records it:\n{drawn}");
    }
}

#[test]
fn any_text_keys_and_size_draw_nothing_that_drives_a_terminal() {
    let (mut random, mut snapshot) = (fastrand::Rng::with_seed(7), busy());
    let text = "a\x1b]0;x\x07\u{9b}2J\u{202e}\r\n界e\u{301}👩‍💻".repeat(9);
    (snapshot.store, snapshot.problem) = (text.clone(), Some(text[..20].into()));
    for row in snapshot.sections.iter_mut().flat_map(|section| &mut section.rows) {
        (row.name, row.state, row.note, row.facts) =
            (text.clone(), text.clone(), text[..15].into(), vec![text.clone()]);
    }
    let mut view = View::default();
    for _ in 0..200 {
        press(&mut view, &snapshot, &char::from(*random.choice(b"jjkgG \t\n\x1bcsm").unwrap()).to_string());
        view.paste(&text);
        let buffer = draw(&snapshot, &mut view, (random.u16(..170), random.u16(..36)), true);
        assert!(
            buffer.content.iter().flat_map(|cell| cell.symbol().chars()).all(|c| !c.is_control() && c != '\u{202e}')
        );
    }
}

#[test]
fn without_colour_only_the_colour_goes() {
    let [coloured, plain] =
        [true, false].map(|has_colour| draw(&busy(), &mut View::default(), (80, 24), has_colour).content);
    assert!(coloured.iter().any(|cell| cell.fg != Color::Reset));
    assert!(plain.iter().all(|cell| cell.fg == Color::Reset && cell.bg == Color::Reset));
    assert!(coloured.iter().zip(&plain).all(|(a, b)| a.symbol() == b.symbol() && a.modifier == b.modifier));
}

#[test]
fn every_row_can_be_reached_and_seen() {
    let (snapshot, mut view) = (busy(), View::default());
    for row in snapshot.rows() {
        assert_eq!(view.row(&snapshot).unwrap().item, row.item);
        assert!(picture(&snapshot, &mut view, (80, 24)).contains(&row.name.chars().take(7).collect::<String>()));
        press(&mut view, &snapshot, "j");
    }
}

#[test]
fn a_log_is_followed_until_it_is_scrolled() {
    let (snapshot, mut view) = (busy(), View::default());
    for (keys, part) in
        [("\t\t\n", "82-100 of"), ("kk", "80-98 of"), ("g", "1-19 of"), (" ", "20-38 of"), ("G", "82-100 of")]
    {
        press(&mut view, &snapshot, keys);
        assert!(picture(&snapshot, &mut view, (80, 24)).contains(part), "{keys:?}");
    }
    assert_eq!(view.pager.unwrap().top, None);
}

#[test]
fn a_cancel_needs_a_yes_and_means_the_wait_that_was_asked_about() {
    let (mut snapshot, mut view) = (busy(), View::default());
    for keys in ["c\n", "cn", "jcy"] {
        assert_eq!(press(&mut view, &snapshot, keys), Reaction::Nothing, "{keys:?}");
    }
    press(&mut view, &snapshot, "gc");
    snapshot.sections[0].rows.remove(0);
    assert_eq!(press(&mut view, &snapshot, "y"), Reaction::Act(Action::Cancel { wait: "codex 3f2a1c".into() }));
}

#[test]
fn typed_and_pasted_text_is_only_text() {
    let (snapshot, mut view) = (busy(), View::default());
    view.paste("q");
    press(&mut view, &snapshot, "mquit?\x08");
    view.paste("\ncy");
    assert_eq!(
        press(&mut view, &snapshot, "\n"),
        Reaction::Act(Action::Message { room: "shop".into(), text: "quit\ncy".into() })
    );
    assert_eq!(press(&mut view, &snapshot, "sgo\x1bq"), Reaction::Quit);
}

#[test]
fn agents_whose_parents_are_missing_or_form_a_ring_are_still_shown() {
    let agents = [("a", "b"), ("b", "a"), ("c", "c"), ("d", "gone")]
        .map(|(id, parent)| agent(id, Some(parent), State::Running, None));
    let names: Vec<_> = tree::rows(&agents).into_iter().map(|row| row.name).collect();
    assert_eq!(names, ["codex 3f2a1c", "d", "a", "b", "c"]);
}

#[test]
fn a_panic_restores_the_terminal_even_if_nothing_is_dropped() {
    const IS_CHILD: &str = "WAITFOLD_TEST_PANICS";
    if std::env::var_os(IS_CHILD).is_some() {
        std::panic::set_hook(Box::new(|_| std::process::exit(99)));
        screen::restore_on_panic();
        panic!("on purpose");
    }
    let mut again = Command::new(std::env::current_exe().unwrap());
    let child = again.arg("a_panic_restores_the_terminal").env(IS_CHILD, "1").output().unwrap();
    assert_eq!(child.status.code(), Some(99));
    assert!(child.stdout.ends_with(b"\x1b[?1049l\x1b[?25h"));
}
