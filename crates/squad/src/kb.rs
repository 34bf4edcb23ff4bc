//! The knowledge base: the director's inbox, the notes that runs leave, the archive, and the repository's profile.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use waitfold_core::{Result, decode, limits, text};
use waitfold_sys::platform::Access;

use super::shelf::Shelf;
use crate::model::brief;
use crate::model::planner::{Files, Profile};
use crate::model::settings::{Kb, bytes};

const INBOX: [&str; 2] = ["director_report.json", "director_report.md"];
const ARCHIVE: &str = "kb/archive";
const NOTES: &str = "kb/compact.md";
const PROFILE: &str = "kb/repo_profile.json";

/// What the director knows.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub text: String,
    /// Its name in the inbox, if it came from there.
    file: Option<String>,
}

fn in_inbox(name: &str) -> String {
    format!("kb/inbox/{name}")
}

/// A report that is too long or broken is refused, and stays as it is.
pub fn report(shelf: &Shelf, given: Option<Value>, limits: Kb) -> Result<Report> {
    let limit = bytes(limits.inbox_max_kb);
    if let Some(given) = given {
        let text = given.as_str().map_or_else(|| given.to_string(), Into::into);
        limits::check_size("options.report", text.len(), limit)?;
        return Ok(Report { text, file: None });
    }
    for name in INBOX {
        let Some(saved) = shelf.read(&in_inbox(name), limit)? else { continue };
        if name.ends_with(".json") {
            decode::parse(&shelf.path(&in_inbox(name)).to_string_lossy(), &saved)?;
        }
        return Ok(Report { text: text::decode(&saved).into(), file: Some(name.into()) });
    }
    Ok(Report::default())
}

pub fn notes(shelf: &Shelf, limits: Kb) -> Result<String> {
    let saved = shelf.read_start(NOTES, limits::REPORT_BYTES)?.unwrap_or_default();
    Ok(brief::compact(&text::decode(&saved), bytes(limits.compact_max_kb)))
}

/// Notes the request for later runs, and moves its report from the inbox to the archive.
pub fn remember(shelf: &Shelf, id: &str, query: &str, report: &Report, limits: Kb) -> Result<()> {
    let _lock = shelf.lock()?;
    let notes = brief::note(id, query, &report.text) + &notes(shelf, limits)?;
    shelf.write(NOTES, brief::compact(&notes, bytes(limits.compact_max_kb)))?;
    let Some(name) = &report.file else { return Ok(()) };
    // By now the director may have written the report for its next run.
    let saved = shelf.read_start(&in_inbox(name), bytes(limits.inbox_max_kb) + 1)?;
    let Some(saved) = saved.filter(|saved| text::decode(saved) == report.text) else { return Ok(()) };
    shelf.write(&format!("{ARCHIVE}/{}-{name}", Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ")), saved)?;
    shelf.remove(&in_inbox(name))?;
    let _ = prune_archive(shelf, limits);
    Ok(())
}

fn prune_archive(shelf: &Shelf, limits: Kb) -> std::io::Result<()> {
    let (archive, mut total) = (shelf.folder(ARCHIVE, Access::Read)?, 0);
    let names = archive.names()?;
    for (newer, name) in names.iter().rev().filter(|name| INBOX.iter().any(|ours| name.ends_with(ours))).enumerate() {
        total += archive.file(name, Access::Read)?.metadata()?.len() as usize;
        if newer >= limits.archive_keep.into() || total > bytes(limits.archive_max_kb) {
            archive.remove(name)?;
        }
    }
    Ok(())
}

/// The profile of `tree`, which is found anew only when the tree is another.
pub fn profile(shelf: &Shelf, tree: &str, files: &Files) -> Result<Profile> {
    let saved = shelf.read_start(PROFILE, limits::REPORT_BYTES)?.unwrap_or_default();
    if let Some(profile) = serde_json::from_slice::<Profile>(&saved).ok().filter(|saved| saved.fingerprint == tree) {
        return Ok(profile);
    }
    let profile = Profile::discover(tree, files);
    shelf.write(PROFILE, format!("{:#}\n", json!(profile))).map(|()| profile)
}
