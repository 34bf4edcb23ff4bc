//! What Cargo cannot enforce: no cycle inside a crate, and no feature that imports another.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const FEATURES: [&str; 5] = ["agents", "jobs", "probes", "rooms", "signals"];

/// For each top-level module, the others that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn crates() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

/// The Rust at or below `path`, without unit tests.
fn source(path: &Path) -> String {
    if path.is_dir() {
        return entries(path).map(|entry| source(&entry)).collect();
    }
    if path.extension().is_none_or(|extension| extension != "rs") || path.ends_with("tests.rs") {
        return String::new();
    }
    fs::read_to_string(path).unwrap().split("#[cfg(test)]\nmod tests {").next().unwrap().into()
}

/// The words that follow `crate::`, alone or in a group.
fn named_at_root(source: &str) -> impl Iterator<Item = &str> {
    source.split("crate::").skip(1).flat_map(|rest| {
        let group = rest.strip_prefix('{').and_then(|group| group.split(';').next());
        let words = group.unwrap_or(rest).split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        words.take(if group.is_some() { usize::MAX } else { 1 })
    })
}

fn imports(folder: &Path) -> Imports {
    let name = |path: &Path| path.file_stem().unwrap().to_str().unwrap().to_owned();
    let sources: BTreeMap<_, _> = entries(&folder.join("src")).map(|path| (name(&path), source(&path))).collect();
    let others = |(module, source): (&String, &String)| {
        let named = named_at_root(source).filter(|other| other != module && sources.contains_key(*other));
        (module.clone(), named.map(String::from).collect())
    };
    sources.iter().map(others).collect()
}

fn reachable<'a>(imports: &'a Imports, from: &str) -> BTreeSet<&'a str> {
    let (mut reached, mut queue) = (BTreeSet::new(), Vec::from_iter(&imports[from]));
    while let Some(module) = queue.pop() {
        if reached.insert(module.as_str()) {
            queue.extend(&imports[module]);
        }
    }
    reached
}

#[test]
fn no_module_depends_on_itself() {
    for folder in entries(&crates()) {
        let imports = imports(&folder);
        let cycle = Vec::from_iter(imports.keys().filter(|module| reachable(&imports, module).contains(&***module)));
        assert!(cycle.is_empty(), "{cycle:?} form a cycle in {}", folder.display());
    }
}

#[test]
fn no_feature_depends_on_another() {
    let imports = imports(&crates().join("engine"));
    assert!(FEATURES.iter().all(|feature| imports["registry"].contains(*feature)));
    for feature in FEATURES {
        let others = Vec::from_iter(reachable(&imports, feature).into_iter().filter(|other| FEATURES.contains(other)));
        assert!(others.is_empty(), "{feature} depends on {others:?}");
    }
}

#[test]
fn only_sys_may_have_unsafe_code() {
    for folder in entries(&crates()).filter(|folder| !folder.ends_with("sys")) {
        let roots = ["src/lib.rs", "src/main.rs"].map(|root| folder.join(root));
        let root = roots.iter().find(|root| root.exists()).unwrap();
        assert!(source(root).contains("#![forbid(unsafe_code)]"), "{}", root.display());
    }
}

/// Whether the first of these lines keeps something from a system, and does not say why.
fn is_unexplained_exception(lines: &[&str]) -> bool {
    let line = lines[0].trim();
    let has_words_after = |mark| line.split_once(mark).is_some_and(|(_, rest)| rest.starts_with(char::is_alphabetic));
    if line.starts_with("#[cfg(") || line.starts_with("#![cfg(") {
        return !has_words_after(")] // ");
    }
    if line.starts_with("#[cfg_attr(") || line.starts_with("#[ignore") {
        return !has_words_after("ignore = \"");
    }
    if line.starts_with("if is_skipped_under_wine(") {
        return !has_words_after("(\"");
    }
    let asks_for_system = ["if", "match", "="].iter().any(|word| line.contains(&format!("{word} cfg!(")));
    asks_for_system && !lines.iter().take(2).any(|line| line.contains("// "))
}

#[test]
fn each_exception_for_a_system_gives_its_reason() {
    for bare in ["#[cfg(unix)]", "#![cfg(unix)] // ", "#[cfg_attr(windows, ignore)]", "#[ignore = \"\"]"] {
        assert!(is_unexplained_exception(&[bare]), "{bare}");
    }
    let crates = crates();
    let tests = entries(&crates).map(|folder| folder.join("tests")).filter(|folder| folder.is_dir());
    let sources: String = tests.map(|folder| source(&folder)).collect();
    let lines: Vec<_> = sources.lines().collect();
    let unexplained = (0..lines.len()).filter(|at| is_unexplained_exception(&lines[*at..]));
    let unexplained: Vec<_> = unexplained.map(|at| lines[at..lines.len().min(at + 3)].join("\n")).collect();
    assert!(unexplained.is_empty(), "these give no reason:\n{}", unexplained.join("\n\n"));
}
