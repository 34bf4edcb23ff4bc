//! Reads the hosts' transcripts, and reports how much went on waiting.

mod contents;
mod files;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;
use waitfold_core::audit::{HostReport, Tally};
use waitfold_core::error::Context;
use waitfold_core::{Error, Result};
use waitfold_sys::trace::Trace;

use self::contents::Contents;
use self::files::Search;
use crate::host::Host;
use crate::known::HOSTS;
use crate::setup::Target;
use crate::usage::UsageFormat;

pub struct Options<'a> {
    /// Files and folders. With none, each host's own folders are read.
    pub paths: &'a [PathBuf],
    pub host: Option<&'static dyn Host>,
    pub since: Option<Timestamp>,
    /// Unset to take the time from each host's skill file.
    pub setup_at: Option<Timestamp>,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub since: Option<Timestamp>,
    pub hosts: Vec<HostReport>,
    pub skipped_lines: u64,
    /// The files that were not counted in full.
    pub problems: Vec<Problem>,
    /// The files and folders that were looked in, whether they exist or not.
    #[serde(skip)]
    pub searched: Vec<PathBuf>,
}

#[derive(Serialize)]
pub struct Problem {
    pub path: String,
    pub problem: String,
}

struct Audited {
    host: &'static dyn Host,
    format: &'static dyn UsageFormat,
    tally: Tally,
}

struct Audit {
    hosts: Vec<Audited>,
    report: Report,
    has_transcript: bool,
}

pub fn run(options: &Options<'_>, target: &Target) -> Result<Report> {
    let is_chosen = |name: &str| options.host.is_none_or(|chosen| chosen.name() == name);
    if let Some(host) = options.host.filter(|host| host.usage_format().is_none()) {
        return Err(Error::new(format_args!("the transcripts of {} cannot be audited", host.name())));
    }
    let audited = |host: &&'static dyn Host| {
        let format = host.usage_format()?;
        let setup_at = options.setup_at.or_else(|| setup_time(*host, target));
        Some(Audited { host: *host, format, tally: Tally::new(options.since, setup_at) })
    };
    let hosts: Vec<_> = HOSTS.iter().filter_map(audited).collect();

    let mut search = Search::default();
    let mut searched = options.paths.to_vec();
    for path in options.paths {
        path.metadata().context(|| format!("cannot read {}", path.display()))?;
        search.add(&target.env.cwd.join(path));
    }
    for Audited { host, format, .. } in &hosts {
        let Some(setup) = host.setup().filter(|_| options.paths.is_empty() && is_chosen(host.name())) else { continue };
        let home = setup.folder(&target.for_user())?;
        for folder in format.folders().iter().map(|name| home.join(name)) {
            if folder.exists() {
                search.add(&folder);
            }
            searched.push(folder);
        }
    }

    let mut audit =
        Audit { hosts, report: Report { since: options.since, searched, ..Report::default() }, has_transcript: false };
    for (folder, cause) in &search.unreadable {
        audit.note(folder, format_args!("cannot be read: {cause}"));
    }
    let is_old = |file: &Path| options.since.is_some_and(|since| modified(file).is_some_and(|time| time < since));
    let files: Vec<_> = search.files.iter().map(PathBuf::as_path).filter(|file| !is_old(file)).collect();
    let has_old_file = files.len() < search.files.len();
    let formats: Vec<_> = audit.hosts.iter().map(|audited| audited.format).collect();
    contents::read_all(&files, &formats, |path, contents| audit.add_file(path, contents))?;
    let Audit { hosts, mut report, has_transcript } = audit;
    if !options.paths.is_empty() && !has_transcript && !has_old_file {
        let cause = report.problems.first().map(|first| format!(" ({}: {})", first.path, first.problem));
        return Err(Error::new(format_args!(
            "found no transcript of Codex or Claude Code{}",
            cause.unwrap_or_default()
        )));
    }
    let reports = hosts.into_iter().map(|audited| audited.tally.report(audited.host.name()));
    report.hosts = reports.filter(|report| report.sessions > 0 && is_chosen(report.host)).collect();
    Ok(report)
}

impl Audit {
    fn note(&mut self, path: &Path, problem: impl Display) {
        self.report.problems.push(Problem { path: path.display().to_string(), problem: problem.to_string() });
    }

    fn add_file(&mut self, path: &Path, contents: Contents) {
        if let Some(cause) = &contents.fault {
            self.note(path, format_args!("cannot be read to its end: {cause}"));
        }
        let Some(host) = contents.format else {
            if contents.has_text && contents.fault.is_none() {
                self.note(path, "is not in a known format");
            }
            return;
        };
        self.has_transcript = true;
        let tally = &mut self.hosts[host].tally;
        tally.begin_session();
        for request in contents.requests {
            tally.add(request);
        }
        if let Some(first) = contents.first_skipped {
            self.report.skipped_lines += contents.skipped;
            match contents.skipped {
                1 => self.note(path, format_args!("skipped {first}")),
                count => self.note(path, format_args!("skipped {count} lines, starting with {first}")),
            }
        }
    }
}

fn modified(file: &Path) -> Option<Timestamp> {
    file.metadata().and_then(|about| about.modified()).or_trace("read a transcript's age")?.try_into().ok()
}

/// When `setup` first installed the host's skill, for the user or in this project. An upgrade replaces the skill's file
/// but keeps its folder.
fn setup_time(host: &dyn Host, target: &Target) -> Option<Timestamp> {
    let installed_at = |target: Target| {
        let folder = host.setup()?.skills(&target).or_trace("find a host's skills")?.join("waitfold");
        let about = folder.metadata().ok().filter(|_| folder.join("SKILL.md").exists())?;
        let time = about.created().or_else(|_| about.modified()).or_trace("read a skill's age")?;
        Timestamp::try_from(time).ok()
    };
    [target.for_user(), target.clone()].into_iter().filter_map(installed_at).min()
}
