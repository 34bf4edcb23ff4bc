//! The knowledge base: the director's inbox, the notes that runs leave, the archive, and the repository's profile.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use waitfold_core::{Result, decode, limits, text};
use waitfold_sys::platform::Access;
use waitfold_sys::trace::Trace;

use super::squad_folder::SquadFolder;
use crate::model::brief;
use crate::model::planner::{Files, Profile};
use crate::model::settings::{Kb, bytes};

const INBOX: [&str; 2] = ["director_report.json", "director_report.md"];
const ARCHIVE: &str = "kb/archive";
const NOTES: &str = "kb/compact.md";
const PROFILE: &str = "kb/repo_profile.json";

/// Background for the coders, from the director (the agent that starts the run).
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
pub fn report(squad_folder: &SquadFolder, given: Option<Value>, limits: Kb) -> Result<Report> {
    let limit = bytes(limits.inbox_max_kb);
    if let Some(given) = given {
        let text = given.as_str().map_or_else(|| given.to_string(), Into::into);
        limits::check_size("options.report", text.len(), limit)?;
        return Ok(Report { text, file: None });
    }
    for name in INBOX {
        let Some(saved) = squad_folder.read(&in_inbox(name), limit)? else { continue };
        if name.ends_with(".json") {
            decode::parse(&squad_folder.path(&in_inbox(name)).to_string_lossy(), &saved)?;
        }
        return Ok(Report { text: text::decode(&saved).into(), file: Some(name.into()) });
    }
    Ok(Report::default())
}

pub fn notes(squad_folder: &SquadFolder, limits: Kb) -> Result<String> {
    let saved = squad_folder.read_start(NOTES, limits::REPORT_BYTES)?.unwrap_or_default();
    Ok(brief::compact(&text::decode(&saved), bytes(limits.compact_max_kb)))
}

/// Notes the request for later runs, and moves its report from the inbox to the archive.
pub fn remember(squad_folder: &SquadFolder, id: &str, query: &str, report: &Report, limits: Kb) -> Result<()> {
    let _lock = squad_folder.lock()?;
    let notes = brief::note(id, query, &report.text) + &notes(squad_folder, limits)?;
    squad_folder.write(NOTES, brief::compact(&notes, bytes(limits.compact_max_kb)))?;
    let Some(name) = &report.file else { return Ok(()) };
    // By now the director may have written the report for its next run.
    let saved = squad_folder.read_start(&in_inbox(name), bytes(limits.inbox_max_kb) + 1)?;
    let Some(saved) = saved.filter(|saved| text::decode(saved) == report.text) else { return Ok(()) };
    squad_folder.write(&format!("{ARCHIVE}/{}-{name}", Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ")), saved)?;
    squad_folder.remove(&in_inbox(name))?;
    prune_archive(squad_folder, limits).or_trace("prune the archive of reports");
    Ok(())
}

fn prune_archive(squad_folder: &SquadFolder, limits: Kb) -> std::io::Result<()> {
    let archive = squad_folder.folder(ARCHIVE, Access::Read)?;
    let mut total = 0;
    let names = archive.names()?;
    for (newer, name) in names.iter().rev().filter(|name| INBOX.iter().any(|ours| name.ends_with(ours))).enumerate() {
        total += archive.file(name, Access::Read)?.metadata()?.len() as usize;
        if newer >= limits.archive_keep.into() || total > bytes(limits.archive_max_kb) {
            archive.remove(name)?;
        }
    }
    Ok(())
}

/// The profile of `tree`, from the cache if that describes the same tree.
pub fn profile(squad_folder: &SquadFolder, tree: &str, files: &Files) -> Result<Profile> {
    let saved = squad_folder.read_start(PROFILE, limits::REPORT_BYTES)?.unwrap_or_default();
    if let Some(profile) = serde_json::from_slice::<Profile>(&saved).ok().filter(|saved| saved.fingerprint == tree) {
        return Ok(profile);
    }
    let profile = Profile::discover(tree, files);
    squad_folder.write(PROFILE, format!("{:#}\n", json!(profile))).map(|()| profile)
}
