//! Console control events, under the numbers of the signals that mean the same.

use std::io;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender};

use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_CLOSE_EVENT, SetConsoleCtrlHandler};

use crate::lock;
use crate::platform::signals::Signal;

const HANG_UP: i32 = 1;
const INTERRUPT: i32 = 2;
const TERMINATE: i32 = 15;
pub const ENDING: [i32; 3] = [HANG_UP, INTERRUPT, TERMINATE];

static CAUGHT: Mutex<Option<(Vec<i32>, Sender<i32>)>> = Mutex::new(None);

pub struct Signals(Receiver<i32>);

/// The console control handler. Windows runs it on a new thread.
extern "system" fn on_event(event: u32) -> i32 {
    let number = match event {
        CTRL_C_EVENT | CTRL_BREAK_EVENT => INTERRUPT,
        CTRL_CLOSE_EVENT => HANG_UP,
        _ => TERMINATE,
    };
    let is_caught = lock(&CAUGHT)
        .as_ref()
        .is_some_and(|(numbers, sender)| numbers.contains(&number) && sender.send(number).is_ok());
    if is_caught && number != INTERRUPT {
        // Returning would end the process at once. This way it has a few seconds to end by itself.
        loop {
            std::thread::park();
        }
    }
    is_caught.into()
}

impl Signals {
    /// A later call takes over from an earlier one, as when a wait goes on to run a command.
    pub fn catch(numbers: &[i32]) -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel();
        if lock(&CAUGHT).replace((numbers.into(), sender)).is_some() {
            return Ok(Self(receiver));
        }
        // SAFETY: the handler is a function, which lasts.
        super::check(unsafe { SetConsoleCtrlHandler(Some(on_event), 1) }).map(|()| Self(receiver))
    }

    pub fn handle(self, handle: impl FnMut(Signal) + Send + 'static) -> io::Result<()> {
        let listen = move || self.0.iter().map(|number| Signal { number, is_from_process: false }).for_each(handle);
        std::thread::Builder::new().name("signals".into()).spawn(listen).map(drop)
    }
}

/// Windows has no file size limit signal, so there is nothing to do.
pub fn survive_file_size_limit() {}

/// Windows does not tell, so no shell is taken to have waited for us.
pub fn is_in_background() -> bool {
    true
}
