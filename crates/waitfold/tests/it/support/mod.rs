//! What the tests stand on. Nothing here reads the developer's environment or home, or reaches beyond loopback.

mod blocking;
mod clock;
pub mod hooks;
mod http;
mod mcp;
#[path = "../../../../store/tests/support/nats.rs"]
mod nats;
mod process;
mod sandbox;
#[path = "../../../../store/tests/support/skip.rs"]
pub mod skip;
#[cfg(windows)] // Unix has the real commands
mod stand_ins;
#[cfg(unix)] // Windows has its sibling
#[path = "unix.rs"]
mod system;
#[cfg(windows)] // Unix has its sibling
#[path = "windows.rs"]
mod system;
#[cfg(unix)] // needs a pseudo-terminal
mod terminal;

use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

pub use self::clock::Clock;
pub use self::http::{Reply, Request, Stub};
pub use self::mcp::{Handshake, Mcp};
pub use self::nats::Server;
pub use self::process::{Finished, Run, Running, is_alive};
pub use self::sandbox::{BINARY, Sandbox, binary, real_path};
pub use self::system::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGSTOP, SIGTERM, listen_on, set_mode};
#[cfg(unix)] // needs a pseudo-terminal
pub use self::terminal::Terminal;

/// After this long, a test counts as hung.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// A timeout that leaves time for one full look at local conditions, which a wait always takes.
pub const ONE_LOOK: &str = "1ms";

/// Whether `/proc` and GNU's tools are used. `WAITFOLD_TEST_PORTABLE=1` tries the other systems' ways on Linux.
fn has_linux_ways() -> bool {
    std::env::consts::OS == "linux" && std::env::var_os("WAITFOLD_TEST_PORTABLE").is_none()
}

/// Whether this is Wine, where the test is skipped for `reason`. It still runs on Windows.
pub fn is_skipped_under_wine(reason: &str) -> bool {
    if system::is_wine() {
        skip::announce(reason);
    }
    system::is_wine()
}

/// Whether a test may make namespaces of its own. If not, it is skipped.
pub fn can_unshare() -> bool {
    let works = Sandbox::new().program("sh").args(["-c", "unshare -Urm true"]).run().code == Some(0);
    if !works {
        skip::because("unshare is not installed, or may not make namespaces");
    }
    works
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    until_some(what, || holds().then_some(()));
}

#[track_caller]
pub fn until_some<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(4));
    }
}

/// `base` with the fields of `more` added or replaced.
pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// Asserts that `actual` has all that `expected` has. Lists must be as long, and `null` means absent.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    assert!(has(actual, &expected), "\nexpected {expected}\n  within {actual}");
}

fn has(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, field)| has(&actual[name], field)),
        (Value::Array(items), Value::Array(wanted)) => {
            items.len() == wanted.len() && items.iter().zip(wanted).all(|(item, wanted)| has(item, wanted))
        }
        _ => actual == expected,
    }
}

/// Asserts that `result` is an error whose reason holds `cause`.
#[track_caller]
pub fn assert_refused(result: &Value, cause: &str) {
    let is_named = result["reason"].as_str().is_some_and(|reason| reason.contains(cause));
    assert!(result["status"] == "error" && is_named, "expected an error that names {cause:?}, got {result}");
}
