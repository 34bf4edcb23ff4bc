//! Plans from the names of a repository's files and the words of the request, with no model.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waitfold_core::{Error, Result, text};

use super::options::{Mode, Task};
use super::settings::ReadLimits;

const MARKERS: [&str; 4] = ["package.json", "pyproject.toml", "go.mod", "Cargo.toml"];
const CONFIGS: [&str; 5] = ["tsconfig.json", "next.config.js", "next.config.mjs", "pnpm-workspace.yaml", "Makefile"];
const NOT_PROJECTS: [&str; 5] = [".codex", "node_modules", "dist", "build", "__pycache__"];
const SIMPLE: [&str; 8] = ["rename", "typo", "doc", "docs", "readme", "copy", "text", "style"];
const HARD: [&str; 6] = ["feature", "refactor", "api", "schema", "workflow", "migration"];
const DEEPEST_PROJECT: usize = 5;
const LISTED: usize = 200;
const SNIPPET_CHARACTERS: usize = 4000;

/// The size of each regular file, by its path from the top.
pub type Files = BTreeMap<String, usize>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The tree that it describes.
    pub fingerprint: String,
    pub project_roots: Vec<String>,
    pub top_level_dirs: Vec<String>,
}

fn inside(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}

fn is_nested(a: &str, b: &str) -> bool {
    Path::new(a).starts_with(b) || Path::new(b).starts_with(a)
}

impl Profile {
    pub fn discover(fingerprint: &str, files: &Files) -> Self {
        let marked = files.keys().filter_map(|path| path.rsplit_once('/')).filter(|(_, name)| MARKERS.contains(name));
        let is_sought = |folder: &&str| {
            folder.split('/').count() <= DEEPEST_PROJECT && !folder.split('/').any(|name| NOT_PROJECTS.contains(&name))
        };
        let roots: BTreeSet<_> = marked.map(|(folder, _)| folder).filter(is_sought).collect();
        let is_outermost = |root: &&&str| !root.match_indices('/').any(|(end, _)| roots.contains(&root[..end]));
        let top: BTreeSet<_> = files.keys().filter_map(|path| Some(path.split_once('/')?.0)).collect();
        Self {
            fingerprint: fingerprint.into(),
            project_roots: roots.iter().filter(is_outermost).take(LISTED).map(|root| (*root).into()).collect(),
            top_level_dirs: top.into_iter().take(LISTED).map(Into::into).collect(),
        }
    }
}

/// How much is read before the coders start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scan {
    None,
    Light,
    Heavy,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Plan {
    pub scan: Scan,
    pub tasks: Vec<Task>,
    /// The files to read, each with how many bytes of it.
    #[serde(skip)]
    pub readings: Vec<(String, usize)>,
}

/// The planner's input.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PlanRequest {
    pub query: String,
    /// The caller's folder, from the top of the repository.
    pub folder: String,
    pub mode: Mode,
    pub tasks: Vec<Task>,
}

/// Only whole words count: a "docker context" has nothing to do with docs or text.
struct Words(HashSet<String>);

impl Words {
    fn of(query: &str) -> Self {
        let query = query.to_lowercase();
        let names = query.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
        Self(names.map(|name| name.trim_end_matches('.').into()).collect())
    }

    fn has(&self, word: &str) -> bool {
        self.0.contains(word) || self.0.contains(&format!("{word}s"))
    }

    fn name(&self, path: &str) -> bool {
        path.rsplit('/').next().is_some_and(|name| self.0.contains(&name.to_lowercase()))
    }
}

pub fn plan(ask: &PlanRequest, files: &Files, profile: &Profile, limits: ReadLimits) -> Result<Plan> {
    let words = Words::of(&ask.query);
    let is_project = |folder: &&str| MARKERS.iter().any(|marker| files.contains_key(&inside(folder, marker)));
    let primary = Path::new(&ask.folder).ancestors().filter_map(Path::to_str).find(is_project).unwrap_or_default();
    let scope = |root: &str| vec![inside(root, "**")];
    let roots = if ask.tasks.is_empty() { split(ask.mode, primary, profile, &words)? } else { vec![primary] };
    let names: &[&str] = if roots.len() == 1 { &["single"] } else { &["primary", "secondary"] };
    let mut tasks = ask.tasks.clone();
    if tasks.is_empty() {
        let task = |(root, name): (&&str, &&str)| Task { name: (*name).into(), scope: scope(root), ..Task::default() };
        tasks.extend(roots.iter().zip(names).map(task));
    }
    tasks.iter_mut().filter(|task| task.scope.is_empty()).for_each(|task| task.scope = scope(primary));
    let has_any = |list: &[&str]| list.iter().any(|word| words.has(word));
    let (scan, most) = if has_any(&HARD) {
        (Scan::Heavy, 20)
    } else if has_any(&SIMPLE) {
        (Scan::None, 0)
    } else {
        (Scan::Light, 3)
    };
    let limits = ReadLimits { max_files: limits.max_files.min(most), ..limits };
    Ok(Plan { scan, tasks, readings: readings(candidates(&roots, files, profile, &words), files, limits) })
}

/// The one or two projects to work in.
fn split<'a>(mode: Mode, primary: &'a str, profile: &'a Profile, words: &Words) -> Result<Vec<&'a str>> {
    let mut projects: Vec<&str> = profile.project_roots.iter().map(String::as_str).collect();
    projects.sort_by_key(|root| !words.name(root));
    let beside = |first: &str| projects.iter().copied().find(|other| !is_nested(first, other));
    match mode {
        Mode::ForceSingle => Ok(vec![primary]),
        Mode::Auto => Ok([primary].into_iter().chain(beside(primary).filter(|root| words.name(root))).collect()),
        Mode::ForceDual => {
            let first = projects.first().copied().filter(|_| primary.is_empty()).unwrap_or(primary);
            let lacking = || Error::at("mode", "force_dual found no two projects side by side: give tasks");
            Ok(vec![first, beside(first).ok_or_else(lacking)?])
        }
    }
}

/// The files worth reading, the most informative first.
fn candidates(roots: &[&str], files: &Files, profile: &Profile, words: &Words) -> Vec<String> {
    let readme = |folder: &str| ["README.md", "README.rst", "README", "readme.md"].map(|name| inside(folder, name));
    let in_roots = |names: &'static [&str]| roots.iter().flat_map(|root| names.iter().map(|name| inside(root, name)));
    let is_named = |path: &&String| path.contains('.') && words.name(path);
    (readme("").into_iter())
        .chain(roots.iter().flat_map(|root| readme(root)))
        .chain(in_roots(&MARKERS))
        .chain(files.keys().filter(is_named).cloned())
        .chain(profile.top_level_dirs.iter().filter(|folder| words.name(folder)).flat_map(|folder| readme(folder)))
        .chain(in_roots(&CONFIGS))
        .chain(profile.project_roots.iter().flat_map(|root| readme(root)))
        .collect()
}

fn readings(candidates: Vec<String>, files: &Files, limits: ReadLimits) -> Vec<(String, usize)> {
    let mut seen = HashSet::new();
    let mut left = limits.max_total_bytes;
    let reading = |path: String| {
        let bytes = (*files.get(&path)?).min(limits.max_file_bytes).min(left).min(4 * SNIPPET_CHARACTERS);
        (bytes > 0 && seen.insert(path.clone())).then(|| {
            left -= bytes;
            (path, bytes)
        })
    };
    candidates.into_iter().filter_map(reading).take(limits.max_files).collect()
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Evidence {
    pub path: String,
    pub size: usize,
    pub snippet: String,
    pub truncated: bool,
}

impl Evidence {
    /// `start` is what was read of a file of `size` bytes.
    pub fn new(path: &str, size: usize, start: &[u8]) -> Self {
        let read = text::decode(start);
        let snippet: String = read.chars().take(SNIPPET_CHARACTERS).collect();
        Self { path: path.into(), size, truncated: start.len() < size || snippet.len() < read.len(), snippet }
    }
}
