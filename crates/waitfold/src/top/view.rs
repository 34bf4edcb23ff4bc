//! Where the person is in the view, and what their keys do.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use waitfold_core::{Error, Result};

use super::act::Action;
use super::model::{Item, Row, Snapshot};

#[derive(Debug, Default)]
pub struct View {
    /// Unset, or gone from the snapshot: the first row.
    pub selected: Option<Item>,
    /// Set while the selected row's page fills the screen.
    pub pager: Option<Pager>,
    pub prompt: Option<Prompt>,
    /// What came of the last action, until the next key.
    pub notice: Option<Result<String>>,
}

#[derive(Debug, Default)]
pub struct Pager {
    /// The first line shown. Unset: a report's start, or a log's end as it grows.
    pub top: Option<usize>,
    /// The first line and the height when the page was last drawn.
    pub shown_top: usize,
    pub height: usize,
}

#[derive(Debug)]
pub struct Prompt {
    pub question: String,
    pub action: Action,
}

#[derive(Debug, PartialEq)]
pub enum Reaction {
    Nothing,
    Act(Action),
    Quit,
}

impl Action {
    /// What has been typed for it, unless it only needs a yes.
    pub fn typed(&mut self) -> Option<&mut String> {
        match self {
            Self::Cancel { .. } => None,
            Self::Signal { line: text } | Self::Message { text, .. } => Some(text),
        }
    }
}

/// How many lines a key moves by.
fn movement(code: KeyCode, page: usize) -> Option<isize> {
    Some(match code {
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::PageUp => -(page as isize),
        KeyCode::PageDown | KeyCode::Char(' ') => page as isize,
        KeyCode::Home | KeyCode::Char('g') => isize::MIN,
        KeyCode::End | KeyCode::Char('G') => isize::MAX,
        _ => return None,
    })
}

impl View {
    pub fn row<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a Row> {
        snapshot.rows().nth(self.position(snapshot))
    }

    fn position(&self, snapshot: &Snapshot) -> usize {
        snapshot.rows().position(|row| Some(&row.item) == self.selected.as_ref()).unwrap_or(0)
    }

    pub fn paste(&mut self, text: &str) -> Reaction {
        if let Some(prompt) = &mut self.prompt
            && let Some(typed) = prompt.action.typed()
        {
            typed.push_str(text);
        }
        Reaction::Nothing
    }

    pub fn press(&mut self, key: KeyEvent, snapshot: &Snapshot) -> Reaction {
        self.notice = None;
        // With Alt as well, it is how Windows reports AltGr.
        if key.modifiers == KeyModifiers::CONTROL {
            return if key.code == KeyCode::Char('c') { Reaction::Quit } else { Reaction::Nothing };
        }
        if let Some(prompt) = self.prompt.take() {
            return self.answer(prompt, key.code);
        }
        match (key.code, &mut self.pager) {
            (KeyCode::Char('q'), None) => return Reaction::Quit,
            (KeyCode::Char('q') | KeyCode::Esc | KeyCode::Enter, Some(_)) => self.pager = None,
            (KeyCode::Char(letter @ ('c' | 's' | 'm')), _) => match self.ask(letter, snapshot) {
                Ok(prompt) => self.prompt = Some(prompt),
                Err(refusal) => self.notice = Some(Err(refusal)),
            },
            (code, Some(pager)) => {
                if let Some(lines) = movement(code, pager.height) {
                    pager.shown_top = pager.shown_top.saturating_add_signed(lines);
                    pager.top = Some(pager.shown_top);
                }
            }
            (code, None) => self.browse(code, snapshot),
        }
        Reaction::Nothing
    }

    fn browse(&mut self, code: KeyCode, snapshot: &Snapshot) {
        let here = self.position(snapshot);
        let mut count = 0;
        let mut starts = Vec::new();
        for section in &snapshot.sections {
            starts.push(count);
            count += section.rows.len();
        }
        let there = match code {
            KeyCode::Enter => here,
            KeyCode::Tab => starts.into_iter().find(|start| *start > here).unwrap_or(0),
            KeyCode::BackTab => starts.into_iter().rfind(|start| *start < here).unwrap_or(0),
            _ => here.saturating_add_signed(movement(code, 10).unwrap_or(0)),
        };
        self.selected = snapshot.rows().take(there.saturating_add(1)).last().map(|row| row.item.clone());
        self.pager = (code == KeyCode::Enter && count > 0).then(Pager::default);
    }

    fn ask(&self, letter: char, snapshot: &Snapshot) -> Result<Prompt> {
        let rooms: Vec<_> = snapshot.rows().filter(|row| matches!(row.item, Item::Room(_))).collect();
        let only_room = rooms.first().copied().filter(|_| letter == 'm' && rooms.len() == 1);
        let (question, action) = match (letter, only_room.or(self.row(snapshot))) {
            ('s', _) => ("Signal (key, then perhaps a state): ".into(), Action::Signal { line: String::new() }),
            ('c', Some(row @ Row { item: Item::Wait(id), .. })) if row.is_live() => {
                (format!("Cancel wait {id} of {}? y/n ", row.name), Action::Cancel { wait: id.clone() })
            }
            ('c', _) => return Err(Error::new("select a wait that is waiting")),
            (_, Some(Row { item: Item::Room(id), name, .. })) => {
                (format!("Message to {name}: "), Action::Message { room: id.clone(), text: String::new() })
            }
            _ => return Err(Error::new("select a room")),
        };
        Ok(Prompt { question, action })
    }

    fn answer(&mut self, mut prompt: Prompt, code: KeyCode) -> Reaction {
        match (prompt.action.typed(), code) {
            (None, KeyCode::Char('y' | 'Y')) | (Some(_), KeyCode::Enter) => return Reaction::Act(prompt.action),
            (None, _) | (_, KeyCode::Esc) => return Reaction::Nothing,
            (Some(typed), KeyCode::Char(letter)) => typed.push(letter),
            (Some(typed), KeyCode::Backspace) => _ = typed.pop(),
            _ => {}
        }
        self.prompt = Some(prompt);
        Reaction::Nothing
    }
}
