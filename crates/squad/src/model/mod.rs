//! The rules of squads, with no I/O: a coding request becomes tasks, each task a coder's patch, and those one patch.

pub mod brief;
pub mod contract;
pub mod dependencies;
pub mod handle;
pub mod names;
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

pub use waitfold_core::condition::squad::{ID_LENGTH, ID_PREFIX, check_id};

/// Where a repository keeps its squads' config, knowledge base and runs.
pub const FOLDER: &str = ".codex/supervisor-squad";
/// The first few of `items`, and how many more there are.
pub fn some_of<S: AsRef<str>>(items: &[S]) -> String {
    const SHOWN: usize = 6;
    let shown = items.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if items.len() > SHOWN { format!("{shown} and {} more", items.len() - SHOWN) } else { shown }
}

/// The pattern of an ignore file that matches `path`, from the top of its repository, and nothing else.
pub fn exact_pattern(path: &std::path::Path) -> String {
    let escape = |c: char| (!c.is_alphanumeric()).then_some('\\').into_iter().chain([c]);
    path.iter()
        .map(|name| format!("/{}", name.to_string_lossy().chars().flat_map(escape).collect::<String>()))
        .collect()
}

/// `text` on one line of at most `characters`.
pub fn one_line(text: &str, characters: usize) -> String {
    waitfold_core::text::head(&text.split_whitespace().collect::<Vec<_>>().join(" "), characters).into()
}
