//! Which ignored files a worktree needs, and how a path into the checkout becomes one into the worktree.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

/// Where package managers install. Python's environments can have any name, and are known by [`ENVIRONMENT_MARKS`].
const NAMES: [&str; 9] = [
    "node_modules",
    "bower_components",
    ".yarn",
    ".pnp.cjs",
    ".pnp.loader.mjs",
    "__pypackages__",
    "vendor",
    "deps",
    "Pods",
];
/// A folder that holds one of these is a virtualenv or a conda environment.
pub const ENVIRONMENT_MARKS: [&str; 2] = ["pyvenv.cfg", "conda-meta"];
/// Linux reads no more of a script's first line on every version.
const LONGEST_SHEBANG: usize = 127;

/// Whether an ignored path is a dependency by its name. Yarn ignores only some of what is in its folder.
pub fn is_named_so(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    NAMES.contains(&name) || name.ends_with(".egg-info") || path.parent().is_some_and(|above| above.ends_with(".yarn"))
}

/// Tools rewrite these as they please, and no test reads them.
pub fn is_lockfile(path: &str) -> bool {
    [".lock", "-lock.json", "-lock.yaml", "go.sum"].iter().any(|end| path.ends_with(end))
}

/// Whether a change to this file can change which dependencies are needed.
pub fn is_manifest(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    is_lockfile(name) || ["package.json", "pyproject.toml"].contains(&name) || name.starts_with("requirements")
}

/// Whether a config of cargo's has builds put where other checkouts' are. `is_own` says that each checkout has its own
/// copy of that config.
pub fn shares_cargo_builds(config: &str, is_own: bool) -> bool {
    let value = |line: &str| {
        let (key, value) = line.split_once('=').filter(|(key, _)| !key.contains('#'))?;
        ["target-dir", "build-dir"]
            .iter()
            .any(|name| key.trim().ends_with(name))
            .then(|| value.trim().trim_matches(['"', '\'']).to_owned())
    };
    config.lines().filter_map(value).any(|path| !is_own || Path::new(&path).has_root() || path.starts_with(".."))
}

/// `path` with each `..` applied, as if no link were on the way.
pub fn normalized(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    plain
}

/// `text` with `worktree` in place of `checkout`, in each path whose rest the worktree `has`.
pub fn redirect(text: &str, checkout: &str, worktree: &str, has: impl Fn(&Path) -> bool) -> String {
    let ends_path = |c: char| c.is_whitespace() || "\"':;,)".contains(c);
    let is_in_name = |c: char| c.is_alphanumeric() || "._".contains(c);
    let mut redirected = String::with_capacity(text.len());
    let mut copied = 0;
    for (start, _) in text.match_indices(checkout) {
        let (before, rest) = (&text[..start], &text[start + checkout.len()..]);
        let rest = rest.split(ends_path).next().unwrap_or_default();
        let inside = if rest.is_empty() { Some(rest) } else { rest.strip_prefix(std::path::is_separator) };
        // A compiler's option, such as `-I`, has its path in the same word.
        let is_option = before.rsplit(ends_path).next().is_some_and(|word| word.len() == 2 && word.starts_with('-'));
        if (is_option || !before.ends_with(is_in_name)) && inside.is_some_and(|inside| has(Path::new(inside))) {
            redirected += &text[copied..start];
            redirected += worktree;
            copied = start + checkout.len();
        }
    }
    redirected + &text[copied..]
}

/// A Python script whose interpreter is in `worktree`, made to start even if that path is long or has spaces.
pub fn with_working_shebang(script: String, worktree: &str) -> String {
    let Some((first, rest)) = script.split_once('\n') else { return script };
    let interpreter = first.strip_prefix("#!").filter(|path| path.starts_with(worktree));
    match interpreter.filter(|_| first.len() > LONGEST_SHEBANG || worktree.contains(char::is_whitespace)) {
        // The shell runs the second line, which Python takes for the start of a string.
        Some(path) => {
            let quoted: String =
                path.chars().flat_map(|c| "\"$`\\".contains(c).then_some('\\').into_iter().chain([c])).collect();
            format!("#!/bin/sh\n'''exec' \"{quoted}\" \"$0\" \"$@\"\n' '''\n{rest}")
        }
        None => script,
    }
}

/// Where a package in this repository is, as a manifest that depends on it says.
#[derive(Debug, PartialEq)]
pub enum LocalSource<'a> {
    /// Relative to the manifest.
    Folder(&'a str),
    /// It is the workspace's package of that name.
    Workspace,
}

/// The packages in this repository on which a `package.json` depends.
pub fn local_packages(manifest: &Value) -> impl Iterator<Item = (&str, LocalSource<'_>)> {
    let lists = ["dependencies", "devDependencies", "optionalDependencies"].into_iter();
    lists.filter_map(|list| manifest[list].as_object()).flatten().filter_map(|(name, version)| {
        let source = match version.as_str()?.split_once(':')? {
            ("file", folder) => LocalSource::Folder(folder),
            ("workspace", _) => LocalSource::Workspace,
            _ => return None,
        };
        Some((name.as_str(), source))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_into_the_checkout_are_redirected() {
        let redirected = |text| redirect(text, "/p/shop", "/w", |rest| !rest.starts_with("secret"));
        for (text, expected) in [
            ("/p/shop/src\n/p/shop", "/w/src\n/w"),
            ("{'a': '/p/shop/a'}", "{'a': '/w/a'}"),
            ("/bin:/p/shop/.venv/bin:/p/shop/secret/bin", "/bin:/w/.venv/bin:/p/shop/secret/bin"),
            ("file:///p/shop -I/p/shop/include --in=/p/shop", "file:///w -I/w/include --in=/w"),
            ("/p/shop2/src /p/shop-old /q/p/shop/src", "/p/shop2/src /p/shop-old /q/p/shop/src"),
        ] {
            assert_eq!(redirected(text), expected);
        }
    }
}
