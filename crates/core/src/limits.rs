//! The stated limits. Past one, input is refused at once, except that a long report is cut and marked.

use crate::{Error, Result};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

pub const REQUEST_BYTES: usize = 8 * MIB;
pub const CONDITIONS: usize = 10_000;
pub const SIGNAL_DATA_BYTES: usize = 64 * KIB;
/// A signal's key or state, an agent's name and a job's name, which become part of a subject.
pub const NAME_BYTES: usize = KIB;
pub const REPORT_BYTES: usize = MIB;
pub const HOOK_PAYLOAD_BYTES: usize = 64 * MIB;
pub const WAIT_DAYS: u64 = 365;

/// Refuses `what` when it has more than `limit` bytes.
pub fn check_size(what: &str, bytes: usize, limit: usize) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    let (amount, unit) = if limit >= MIB { (limit / MIB, "MiB") } else { (limit / KIB, "KiB") };
    Err(Error::new(format_args!("{what} is over the limit of {amount} {unit}")))
}

pub fn check_name(field: &str, name: &str) -> Result<()> {
    crate::error::ensure(!name.is_empty(), field, "must not be empty")?;
    check_size("the text", name.len(), NAME_BYTES).map_err(|error| error.within(field))
}
