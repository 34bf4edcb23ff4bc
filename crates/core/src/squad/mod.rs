//! Squads: a coding request becomes tasks, each task a coder's patch, and those one patch.

pub mod brief;
pub mod contract;
mod names;
pub mod options;
pub mod planner;
pub mod reply;
pub mod run;
pub mod scope;
pub mod settings;
pub mod steps;
pub mod task;
#[cfg(test)]
mod tests;

use crate::Result;
use crate::error::ensure;

/// Where a repository keeps its squads' config, knowledge base and runs.
pub const FOLDER: &str = ".codex/supervisor-squad";
pub const ID_PREFIX: &str = "ss-";
pub const ID_LENGTH: usize = 12;

/// An id becomes the name of a folder, so nothing else may pass for one.
pub fn check_id(id: &str) -> Result<()> {
    let is_plain = |rest: &str| rest.len() == ID_LENGTH && rest.bytes().all(|byte| byte.is_ascii_alphanumeric());
    ensure(id.strip_prefix(ID_PREFIX).is_some_and(is_plain), "run_id", "is not a run's id: use the one from the start")
}

/// The first few of `items`, and how many more there are.
pub fn some_of<S: AsRef<str>>(items: &[S]) -> String {
    const SHOWN: usize = 6;
    let shown = items.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if items.len() > SHOWN { format!("{shown} and {} more", items.len() - SHOWN) } else { shown }
}

/// `text` on one line of at most `characters`.
pub fn one_line(text: &str, characters: usize) -> String {
    crate::text::head(&text.split_whitespace().collect::<Vec<_>>().join(" "), characters).into()
}
