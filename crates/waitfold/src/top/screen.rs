//! Taking the terminal, and giving it back on every way out.

use std::io::{self, Stdout, stdout};
use std::mem::ManuallyDrop;
use std::sync::mpsc::{self, Receiver};

use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use waitfold_sys::panics;
use waitfold_sys::trace::Trace;

pub struct Screen {
    /// Its own `drop` panics if the terminal has gone.
    pub terminal: ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>,
    input: Option<Receiver<io::Result<Event>>>,
}

fn restore() {
    execute!(stdout(), DisableBracketedPaste).or_trace("turn off bracketed paste");
    execute!(stdout(), LeaveAlternateScreen, cursor::Show).or_trace("leave the alternate screen");
    terminal::disable_raw_mode().or_trace("turn off raw mode");
}

/// A panic's message is printed before anything is dropped, and would vanish with the alternate screen.
pub fn restore_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        restore();
        report(panic);
    }));
}

impl Screen {
    pub fn take() -> io::Result<Self> {
        restore_on_panic();
        let screen = Self { terminal: ManuallyDrop::new(Terminal::new(CrosstermBackend::new(stdout()))?), input: None };
        terminal::enable_raw_mode()?;
        execute!(stdout(), EnterAlternateScreen, terminal::Clear(terminal::ClearType::All))?;
        // Without this, pasted text would count as keys. An old Windows console cannot do it.
        execute!(stdout(), EnableBracketedPaste).or_trace("turn on bracketed paste");
        Ok(screen)
    }

    /// What has come in since the last call. From the first call on, `wake` is called whenever something does.
    pub fn input(&mut self, wake: impl Fn() + Send + 'static) -> io::Result<Vec<Event>> {
        if self.input.is_none() {
            let (sender, receiver) = mpsc::sync_channel(256);
            std::thread::Builder::new().name("keys".into()).spawn(move || {
                // After a panic here, the main thread must end too: no key could reach it.
                let read = || panics::catch(event::read).unwrap_or_else(|error| Err(io::Error::other(error)));
                while sender.send(read()).is_ok() {
                    wake();
                }
            })?;
            self.input = Some(receiver);
        }
        self.input.iter().flat_map(Receiver::try_iter).collect()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}
