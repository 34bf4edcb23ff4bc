//! Whether stdout was open for writing when the process started.
//!
//! No write can tell. Before `main`, Rust's runtime opens /dev/null in place of a closed stdout, and the standard library
//! takes `EBADF` for success. So the loader runs a check before the runtime starts.

use std::sync::atomic::{AtomicBool, Ordering};

static IS_CLOSED: AtomicBool = AtomicBool::new(false);

#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static CHECK_AT_LOAD: extern "C" fn() = check;

extern "C" fn check() {
    // SAFETY: `F_GETFL` takes any descriptor and touches no memory.
    let flags = unsafe { libc::fcntl(libc::STDOUT_FILENO, libc::F_GETFL) };
    IS_CLOSED.store(flags == -1 || flags & libc::O_ACCMODE == libc::O_RDONLY, Ordering::Relaxed);
}

pub fn is_stdout_closed() -> bool {
    IS_CLOSED.load(Ordering::Relaxed)
}
