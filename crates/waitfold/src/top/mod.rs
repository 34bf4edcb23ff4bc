//! The live view. `read` makes a snapshot of the store, `view` turns keys into actions, and `draw` shows both.

mod act;
mod draw;
mod fit;
mod model;
mod page;
mod read;
mod screen;
#[cfg(test)]
mod tests;
mod tree;
mod view;

use std::io;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use ratatui::crossterm::event::Event;
use waitfold_core::error::Context as _;
use waitfold_core::scope::Caller;
use waitfold_core::{Cursor, Result, Span};
use waitfold_store::log::Subject;
use waitfold_sys::Env;
use waitfold_wait::reactor::Look;

use self::draw::Scene;
use self::model::Snapshot;
use self::screen::Screen;
use self::view::{Reaction, View};

/// How often to redraw while a clock shows seconds or a job may print.
const TICK: Span = Span::seconds(1);
const SLOW_TICK: Span = Span::seconds(30);
/// A burst of events is read once.
const AFTER_CHANGE: Pace = Pace { shortest: Duration::from_millis(100), longest: Duration::from_secs(2), ratio: 10 };
/// A process's exit raises no event, so the store is read now and then even if the log has not changed.
const WHEN_UNCHANGED: Pace = Pace { shortest: Duration::from_secs(2), longest: Duration::from_secs(20), ratio: 200 };

/// The pause between two reads of the store, as a multiple of the time that one takes. So a large store is read less often.
struct Pace {
    shortest: Duration,
    longest: Duration,
    ratio: u32,
}

struct LastRead {
    head: Result<Cursor>,
    ended: Instant,
    took: Duration,
}

impl LastRead {
    fn pause_left(&self, pace: &Pace) -> Duration {
        (self.took * pace.ratio).clamp(pace.shortest, pace.longest).saturating_sub(self.ended.elapsed())
    }
}

/// Dropping it gives the terminal back.
pub struct Dashboard {
    screen: Screen,
    caller: Caller,
    has_colour: bool,
    snapshot: Snapshot,
    last_read: Option<LastRead>,
    view: View,
}

impl Dashboard {
    pub fn open(env: &Env, caller: Caller) -> Result<Self> {
        Ok(Self {
            screen: Screen::take().context(|| "cannot take the terminal")?,
            caller,
            has_colour: env.var("NO_COLOR").is_none_or(str::is_empty),
            snapshot: Snapshot::default(),
            last_read: None,
            view: View::default(),
        })
    }

    /// Reads the store if that is due, and else asks for a look when it will be.
    fn refresh(&mut self, look: &mut Look<'_>) {
        // Our place in the log is lost when the store is replaced, and the new one may have the same head.
        let is_lost = look.has_lost_its_place();
        let head = look.log(&Subject::root()).and_then(|log| log.head());
        let pause = self.last_read.as_ref().filter(|_| !is_lost).map_or(Duration::ZERO, |last_read| {
            last_read.pause_left(if last_read.head == head { &WHEN_UNCHANGED } else { &AFTER_CHANGE })
        });
        if pause.is_zero() {
            let began = Instant::now();
            self.snapshot = read::snapshot(look.app);
            self.last_read = Some(LastRead { head, ended: Instant::now(), took: began.elapsed() });
        } else if self.last_read.as_ref().is_some_and(|last_read| last_read.head != head) {
            look.again_at(look.now + pause);
        }
        if self.snapshot.has_live_host {
            look.again_at(look.now + self.last_read.as_ref().map_or(pause, |read| read.pause_left(&WHEN_UNCHANGED)));
        }
        read::last_lines(&look.app.store, &mut self.snapshot);
    }

    /// Handles input and redraws. Returns false when the user quits.
    pub fn step(&mut self, look: &mut Look<'_>) -> io::Result<bool> {
        for event in self.screen.input(look.waker())? {
            let reaction = match event {
                Event::Key(key) if !key.is_release() => self.view.press(key, &self.snapshot),
                Event::Paste(text) => self.view.paste(&text),
                _ => Reaction::Nothing,
            };
            match reaction {
                Reaction::Quit => return Ok(false),
                Reaction::Act(action) => self.view.notice = Some(act::perform(look.app, &self.caller, action)),
                Reaction::Nothing => {}
            }
        }
        self.refresh(look);
        let now = Timestamp::now();
        let store = &look.app.store;
        let page = |row: &model::Row| page::of(store, row);
        let scene = Scene { snapshot: &self.snapshot, page: &page, now, has_colour: self.has_colour };
        self.screen.terminal.draw(|frame| scene.draw(frame, &mut self.view))?;
        look.again_at(if self.snapshot.is_moving(now) { TICK } else { SLOW_TICK }.after(look.now));
        Ok(true)
    }
}
