//! What there is to show, as plain data. Its texts are as they were stored: drawing makes them safe.

use jiff::Timestamp;
use waitfold_core::outcome::Progress;
use waitfold_core::span;
use waitfold_engine::agents::SessionKey;

#[derive(Debug, Default)]
pub struct Snapshot {
    pub store: String,
    /// Only sections that have rows.
    pub sections: Vec<Section>,
    /// Why something could not be read.
    pub problem: Option<String>,
    /// A host runs whose commands can start with no event on the log.
    pub has_live_host: bool,
}

#[derive(Debug)]
pub struct Section {
    pub title: &'static str,
    /// Those that are live come first.
    pub rows: Vec<Row>,
}

/// What a row stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Wait(String),
    Session(SessionKey),
    Agent(SessionKey, String),
    Job(String),
    Room(String),
    Squad(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Busy,
    /// It may need a person.
    Stuck,
    Good,
    Bad,
    Quiet,
    /// It only groups the rows below it.
    Heading,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clock {
    None,
    Until(Timestamp),
    Since(Timestamp),
    Ago(Timestamp),
}

#[derive(Clone, Debug)]
pub struct Row {
    pub item: Item,
    pub tone: Tone,
    /// The lines of the tree that lead to it.
    pub branch: String,
    pub name: String,
    pub state: String,
    /// Shown instead of the state.
    pub progress: Option<Progress>,
    pub clock: Clock,
    pub note: String,
    /// The first lines of its page.
    pub facts: Vec<String>,
}

/// All about one row.
#[derive(Debug, Default)]
pub struct Page {
    pub text: String,
    /// A log is shown from its end, and followed as it grows.
    pub is_log: bool,
}

impl Row {
    pub fn new(item: Item, tone: Tone, name: impl Into<String>, state: impl Into<String>) -> Self {
        Self {
            item,
            tone,
            branch: String::new(),
            name: name.into(),
            state: state.into(),
            progress: None,
            clock: Clock::None,
            note: String::new(),
            facts: Vec::new(),
        }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.tone, Tone::Busy | Tone::Stuck)
    }
}

impl Clock {
    pub fn show(self, now: Timestamp) -> String {
        let (seconds, is_precise, word) = match self {
            Self::None => return String::new(),
            Self::Until(end) => (span::between(now, end).as_secs(), true, " left"),
            Self::Since(start) => (span::between(start, now).as_secs(), true, ""),
            Self::Ago(then) => (span::between(then, now).as_secs(), false, " ago"),
        };
        match (seconds, is_precise) {
            (..60, _) => format!("{seconds}s{word}"),
            (..3600, true) => format!("{}m{:02}s{word}", seconds / 60, seconds % 60),
            (..3600, false) => format!("{}m{word}", seconds / 60),
            (..86_400, true) => format!("{}h{:02}m{word}", seconds / 3600, seconds / 60 % 60),
            (..86_400, false) => format!("{}h{word}", seconds / 3600),
            _ => format!("{}d{word}", seconds / 86_400),
        }
    }
}

impl Snapshot {
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.sections.iter().flat_map(|section| &section.rows)
    }

    /// Whether the picture can change within a second without an event.
    pub fn is_moving(&self, now: Timestamp) -> bool {
        let is_fresh = |row: &Row| matches!(row.clock, Clock::Ago(then) if span::between(then, now).as_secs() < 60);
        self.problem.is_some() || self.rows().any(|row| row.is_live() || is_fresh(row))
    }
}
