//! Reads the hosts' transcripts, and reports how much went on waiting.

mod files;

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;
use serde::de::IgnoredAny;
use waitfold_core::audit::{HostReport, Tally};
use waitfold_core::error::Context;
use waitfold_core::{Error, Result};
use waitfold_sys::trace::Trace;

use self::files::{LONGEST_LINE, Line, Lines, Search};
use crate::host::Host;
use crate::known::HOSTS;
use crate::setup::Target;
use crate::usage::{UsageFormat, UsageReader};

/// A file that no host has recognised after this many lines is no transcript.
const LINES_TO_RECOGNISE: u64 = 200;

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

/// What is known of one file so far.
#[derive(Default)]
struct Progress {
    /// The index of its host, and that host's reader.
    reader: Option<(usize, Box<dyn UsageReader>)>,
    has_text: bool,
    skipped: u64,
    first_skipped: Option<String>,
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
    let mut has_old_file = false;
    for file in &search.files {
        if options.since.is_some_and(|since| modified(file).is_some_and(|modified| modified < since)) {
            has_old_file = true;
        } else {
            audit.add_file(file);
        }
    }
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

    fn add_file(&mut self, path: &Path) {
        let mut progress = Progress::default();
        let ended = self.add_lines(path, &mut progress);
        if let Err(cause) = &ended {
            self.note(path, format_args!("cannot be read to its end: {cause}"));
        }
        let Some((host, mut reader)) = progress.reader else {
            if progress.has_text && ended.is_ok() {
                self.note(path, "is not in a known format");
            }
            return;
        };
        self.has_transcript = true;
        for request in reader.finish() {
            self.hosts[host].tally.add(request);
        }
        if let Some(first) = progress.first_skipped {
            self.report.skipped_lines += progress.skipped;
            match progress.skipped {
                1 => self.note(path, format_args!("skipped {first}")),
                count => self.note(path, format_args!("skipped {count} lines, starting with {first}")),
            }
        }
    }

    fn add_lines(&mut self, path: &Path, progress: &mut Progress) -> io::Result<()> {
        let mut lines = Lines::open(path)?;
        let mut number = 0;
        while let Some(line) = lines.next_line()? {
            number += 1;
            let fault = match line {
                Line::Whole([]) => continue,
                Line::Whole(line) => self
                    .add_line(line, progress)
                    .or_trace("parse a transcript's line")
                    .is_none()
                    .then(|| "damaged".into()),
                Line::TooLong => Some(format!("over {} MiB", LONGEST_LINE >> 20)),
            };
            progress.has_text = true;
            if let Some(fault) = fault {
                progress.skipped += 1;
                progress.first_skipped.get_or_insert_with(|| format!("line {number}, which is {fault}"));
            }
            if progress.reader.is_none() && number >= LINES_TO_RECOGNISE {
                break;
            }
        }
        Ok(())
    }

    fn add_line(&mut self, line: &[u8], progress: &mut Progress) -> serde_json::Result<()> {
        if progress.reader.is_none()
            && let Some(host) = self.hosts.iter().position(|audited| audited.format.recognises(line))
        {
            self.hosts[host].tally.begin_session();
            progress.reader = Some((host, self.hosts[host].format.reader()));
        }
        let Some((host, reader)) = &mut progress.reader else {
            return serde_json::from_slice::<IgnoredAny>(line).map(drop);
        };
        if let Some(request) = reader.read(line)? {
            self.hosts[*host].tally.add(request);
        }
        Ok(())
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
