//! What a patch changes, and whether it may.

use regex::RegexSet;
use waitfold_core::error::{Context, ensure};
use waitfold_core::{Result, text};

use super::names;
use super::options::Task;

/// One path of a patch. A rename is a deletion and an addition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: String,
    /// git's letter: `A`, `D`, `M` or `T`.
    pub status: char,
    /// It is a repository of its own, whose files no patch can hold.
    pub is_repository: bool,
}

pub fn describe(changes: &[Change]) -> String {
    let paths: Vec<_> = changes.iter().map(|change| format!("{} {}", change.status, change.path)).collect();
    format!("{} {}: {}", paths.len(), if paths.len() == 1 { "path" } else { "paths" }, super::some_of(&paths))
}

pub struct Scope {
    allowed: RegexSet,
    denied: RegexSet,
}

/// `*` and `?` stay within a name, `**` crosses folders, and a folder stands for all in it.
fn globs(field: &str, globs: &[String]) -> Result<RegexSet> {
    let mut patterns = Vec::new();
    for glob in globs {
        let is_inside = !glob.is_empty() && !glob.starts_with('/') && glob.split('/').all(|name| name != "..");
        let shown = text::head(glob, 80);
        ensure(is_inside, field, format_args!("{shown:?} must be a path from the top of the repository, without .."))?;
        let names = glob.split('/').filter(|name| !matches!(*name, "" | ".")).map(|name| match name {
            "**" => "(?:.*/)?".into(),
            _ => regex::escape(name).replace(r"\*", "[^/]*").replace(r"\?", "[^/]") + "/",
        });
        patterns.push(format!("(?s)^{}", names.collect::<String>()));
    }
    RegexSet::new(patterns).context(|| "has too many globs").map_err(|error| error.within(field))
}

impl Scope {
    pub fn of(task: &Task) -> Result<Self> {
        Ok(Self { allowed: globs("scope", &task.scope)?, denied: globs("deny", &task.deny)? })
    }

    pub fn holds(&self, path: &str) -> bool {
        let path = format!("{path}/");
        self.allowed.is_match(&path) && !self.denied.is_match(&path)
    }

    pub fn check(&self, changes: &[Change]) -> Result<()> {
        refuse(changes, "changed what is outside its scope", |change| !self.holds(&change.path))
    }
}

/// Refuses a change that none of `tasks` may make.
pub fn check_within_any(changes: &[Change], tasks: &[Task]) -> Result<()> {
    let scopes = tasks.iter().map(Scope::of).collect::<Result<Vec<_>>>()?;
    let fault = "the work changes what is outside the scope of every task";
    refuse(changes, fault, |change| !scopes.iter().any(|scope| scope.holds(&change.path)))
}

fn refuse(changes: &[Change], fault: &str, is_at_fault: impl Fn(&Change) -> bool) -> Result<()> {
    let paths: Vec<_> = changes.iter().filter(|change| is_at_fault(change)).map(|change| &change.path).collect();
    ensure(paths.is_empty(), "", format_args!("{fault}: {}", super::some_of(&paths)))
}

/// Refuses what no patch may hold: a change to `.git`, or to one of the `protected` paths at any depth. Those decide
/// what runs outside a sandbox, so every spelling that some volume takes for them is refused too.
pub fn check_safety(changes: &[Change], protected: &[String]) -> Result<()> {
    let protected: Vec<_> = protected.iter().map(String::as_str).chain([".git"]).map(names::folded).collect();
    refuse(changes, "changed the config of git or of a host", |change| {
        let path = names::folded(&change.path);
        protected.iter().any(|protected| names::contains(&path, protected))
    })?;
    refuse(changes, "made a git repository, whose files no patch can hold", |change| change.is_repository)
}
