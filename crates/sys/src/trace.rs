//! Errors that are passed over go to the diagnostics log.

use std::fmt::Display;
use std::panic::Location;

/// For an error that changes nothing for the caller, and so would otherwise leave no trace.
pub trait Trace<T> {
    /// Logs the error with what was being done, and drops it.
    fn or_trace(self, doing: &str) -> Option<T>;
}

impl<T, E: Display> Trace<T> for Result<T, E> {
    #[track_caller]
    fn or_trace(self, doing: &str) -> Option<T> {
        let place = Location::caller();
        self.inspect_err(|cause| tracing::warn!(%place, "cannot {doing}: {cause}")).ok()
    }
}
