//! Packages of the project that were installed by copying. Tests would use the copy, and never see the patch.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use waitfold_core::decode;
use waitfold_sys::paths;

use super::{Dependency, children, is_environment, site_packages};
use crate::model::dependencies::{LocalSource, local_packages, normalized};
use crate::model::planner::Files;

pub struct InstalledCopy {
    /// The package's own folder, from the top of the checkout.
    pub source: PathBuf,
    /// A file that installing it again would write anew.
    pub record: PathBuf,
}

fn read_json(path: &Path) -> Option<Value> {
    decode::parse("a manifest", &fs::read(Some(path).filter(|path| path.is_file())?).ok()?).ok()
}

fn in_environment(environment: &Path, checkouts: &[PathBuf]) -> Vec<InstalledCopy> {
    let copy = |package: PathBuf| {
        let record =
            Some(package).filter(|package| package.extension() == Some("dist-info".as_ref()))?.join("direct_url.json");
        let origin = read_json(&record).filter(|origin| origin["dir_info"].is_object())?;
        let source = paths::real(&url::Url::parse(origin["url"].as_str()?).ok()?.to_file_path().ok()?);
        let source = checkouts.iter().find_map(|checkout| source.strip_prefix(checkout).ok())?.to_owned();
        (origin["dir_info"]["editable"] != true).then_some(InstalledCopy { source, record })
    };
    site_packages(environment).flat_map(|folder| children(&folder)).filter_map(copy).collect()
}

fn in_node_modules(files: &Files, checkout: &Path) -> Vec<InstalledCopy> {
    let paths = files.keys().map(Path::new).filter(|path| path.ends_with("package.json"));
    let manifests: Vec<_> = paths.filter_map(|path| Some((path.parent()?, read_json(&checkout.join(path))?))).collect();
    let by_name: HashMap<_, _> =
        manifests.iter().filter_map(|(folder, manifest)| Some((manifest["name"].as_str()?, *folder))).collect();
    let copy = |folder: &Path, name: &str, source: LocalSource<'_>| {
        let source = match source {
            LocalSource::Folder(path) => {
                normalized(&checkout.join(folder).join(path)).strip_prefix(checkout).ok()?.into()
            }
            LocalSource::Workspace => by_name.get(name)?.to_path_buf(),
        };
        let places = folder.ancestors().map(|above| checkout.join(above).join("node_modules").join(name));
        let installed = paths::real(&places.into_iter().find(|place| place.exists())?);
        let is_copy = installed.strip_prefix(checkout).ok()?.iter().any(|part| part == "node_modules");
        is_copy.then(|| InstalledCopy { source, record: installed.join("package.json") })
    };
    let of_each =
        manifests.iter().flat_map(|(folder, manifest)| local_packages(manifest).map(move |package| (folder, package)));
    of_each.filter_map(|(folder, (name, source))| copy(folder, name, source)).collect()
}

/// Those among `dependencies`, and under the Python `prefixes`. `checkouts` are all the names of the project's folder.
pub fn find(
    dependencies: &[Dependency],
    prefixes: &BTreeSet<PathBuf>,
    files: &Files,
    checkouts: &[PathBuf],
    checkout: &Path,
) -> Vec<InstalledCopy> {
    let sources = dependencies.iter().map(|dependency| &dependency.source).filter(|folder| is_environment(folder));
    let environments: BTreeSet<_> = sources.chain(prefixes).collect();
    let mut copies: Vec<_> = environments.into_iter().flat_map(|folder| in_environment(folder, checkouts)).collect();
    if dependencies.iter().any(|dependency| dependency.path.ends_with("node_modules")) {
        copies.extend(in_node_modules(files, checkout));
    }
    copies
}
