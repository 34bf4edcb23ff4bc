//! Delivers what could not reach a shared store in time. Other machines cannot read our spool, and there may be no next
//! process on this one, so a process is left behind for it.

use std::fs::File;
use std::time::{Duration, Instant};

use waitfold_core::Result;
use waitfold_core::error::Context;

use crate::platform::{Access, Lock};
use crate::store::{PATIENCE, Store};
use crate::{Engine, agents, detached, jobs};

/// The hidden command that runs [`deliver`].
pub const COMMAND: &str = "deliver";
const GIVES_UP_AFTER: Duration = Duration::from_secs(86_400);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// Well within the time that a silent process has to answer a doubt.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

fn take_duty(store: &Store) -> Option<File> {
    let duty = store.side_folder("locks", Access::Write).ok()?.file(COMMAND, Access::Write).ok()?;
    Lock::Exclusive.try_take(&duty).ok().map(|()| duty)
}

/// Starts the process, unless one is at work.
pub(crate) fn send(engine: &Engine) -> Result<()> {
    if take_duty(&engine.store).is_none() {
        return Ok(());
    }
    detached::leave(engine.own_command()?.arg(COMMAND)).context(|| "cannot start the delivery of what is spooled")
}

pub fn deliver(store: &Store) {
    let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
    let attempt = || agents::spool::drain(store, PATIENCE) & jobs::unsent::deliver(store);
    while let Some(duty) = take_duty(store) {
        while !attempt() {
            if began.elapsed() > GIVES_UP_AFTER {
                return;
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
        // Whoever spooled something just now saw us on duty, and sent no other.
        drop(duty);
        if attempt() {
            return;
        }
    }
}
