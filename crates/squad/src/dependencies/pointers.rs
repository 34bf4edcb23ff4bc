//! The files and links among the dependencies that name the checkout. In a worktree they must name the worktree.
//!
//! Only the places where package managers write such paths are searched, so the cost does not grow with the packages' size.

use std::fs;
use std::path::{Path, PathBuf};

use waitfold_sys::paths;

use super::{Dependency, children, is_environment, site_packages};
use crate::model::dependencies::normalized;

/// A script or a note is far smaller, and a program may be far larger.
const LARGEST_SCRIPT: u64 = 256 << 10;

/// A folder for which a part of the worktree stands in.
pub struct Origin {
    pub folder: PathBuf,
    /// From the top of the worktree.
    pub place: PathBuf,
}

pub enum Content {
    Text(String),
    /// A link to what the worktree has at this path.
    LinkInside(PathBuf),
    /// A relative link out of the checkout, which would lead nowhere from a worktree.
    LinkOutside(PathBuf),
}

pub struct Pointer {
    pub original: PathBuf,
    /// From the top of its dependency, and empty if it is that.
    pub path: PathBuf,
    pub content: Content,
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn real_children(folder: &Path) -> Vec<PathBuf> {
    if folder.is_symlink() { Vec::new() } else { children(folder).collect() }
}

/// The packages, programs and notes in a `node_modules`.
fn in_node_modules(folder: &Path) -> Vec<PathBuf> {
    let mut places = real_children(folder);
    let groups: Vec<_> = places.iter().filter(|path| name(path).starts_with('@') || name(path) == ".bin").collect();
    let grouped: Vec<_> = groups.into_iter().flat_map(|group| real_children(group)).collect();
    places.extend(grouped);
    places
}

fn places(source: &Path) -> Vec<PathBuf> {
    if is_environment(source) {
        let mut places = ["bin", "Scripts"].map(|folder| real_children(&source.join(folder))).concat();
        for entry in site_packages(source).flat_map(|folder| real_children(&folder)) {
            if name(&entry).ends_with(".dist-info") && !entry.is_symlink() {
                places.push(entry.join("direct_url.json"));
            } else if [".pth", ".egg-link", "editable"].iter().any(|part| name(&entry).contains(part)) {
                places.push(entry);
            }
        }
        places
    } else if name(source) == "node_modules" {
        [in_node_modules(source), in_node_modules(&source.join(".pnpm/node_modules"))].concat()
    } else {
        Vec::new()
    }
}

/// `place` is where the checkout has `original`.
fn content(original: &Path, place: &Path, checkout: &Path, origins: &[Origin]) -> Option<Content> {
    let found = original.symlink_metadata().ok()?;
    if found.is_symlink() {
        let written = original.read_link().ok()?;
        let target = normalized(&place.parent()?.join(&written));
        if written.is_relative() {
            let real = || normalized(&original.parent().unwrap_or(original).join(&written));
            return (!target.starts_with(checkout)).then(|| Content::LinkOutside(real()));
        }
        let inside = |path: &Path| {
            origins.iter().find_map(|origin| Some(origin.place.join(path.strip_prefix(&origin.folder).ok()?)))
        };
        return inside(&target).or_else(|| inside(&paths::real(&target))).map(Content::LinkInside);
    }
    let text = fs::read_to_string(Some(original).filter(|_| found.is_file() && found.len() <= LARGEST_SCRIPT)?).ok()?;
    origins.iter().any(|origin| text.contains(&*origin.folder.to_string_lossy())).then_some(Content::Text(text))
}

pub fn find(dependency: &Dependency, checkout: &Path, origins: &[Origin]) -> Vec<Pointer> {
    let Dependency { path: top, source } = dependency;
    let originals = if dependency.is_folder() { places(source) } else { vec![source.clone()] };
    let pointer = |original: PathBuf| {
        let path = original.strip_prefix(source).ok()?.to_owned();
        let place = paths::joined(&checkout.join(top), &path);
        Some(Pointer { content: content(&original, &place, checkout, origins)?, original, path })
    };
    originals.into_iter().filter_map(pointer).collect()
}
