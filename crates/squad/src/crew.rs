//! A run's jobs: started through `waitfold run`, watched through the reactor, and ended with all that they started.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use jiff::Timestamp;
use waitfold_core::error::Context;
use waitfold_core::jobs::State;
use waitfold_core::{Error, Result, Span, limits, text};
use waitfold_engine::jobs::output::Reader;
use waitfold_engine::jobs::run::Started;
use waitfold_engine::jobs::{self, EndWatch};
use waitfold_hosts as hosts;
use waitfold_hosts::coder::Coder;
use waitfold_store::store::SECRET_VARIABLE;
use waitfold_sys::helper;
use waitfold_sys::platform::{Group, Orphans};
use waitfold_wait::App;
use waitfold_wait::reactor::{self, Look};

use super::git::input_file;
use crate::model::settings::Settings;
use crate::model::task::{Ending, Finished};

const KILL_GRACE: Span = Span::seconds(2);
/// These would lead a coder's git back to the user's repository.
const GIT_PLACES: [&str; 5] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];

/// Whether someone has asked for the run to stop, with another look when they do.
fn is_cancelled(id: &str, look: &mut Look<'_>) -> Result<bool> {
    look.log(&super::subject(id))?;
    let found = look.app.store.skip_unreadable(super::last_stored(&look.app.store, id))?;
    Ok(found.flatten().is_some_and(|found| found.run.cancel.is_some()))
}

/// Blocks for `time`, or until the run is cancelled.
pub fn pause(app: &Arc<App>, id: &str, time: Span) -> Result<()> {
    reactor::run(app, Arc::default(), |look| {
        Ok((look.has_reached(time.after(look.began)) || is_cancelled(id, look)?).then_some(()))
    })
    .map(drop)
}

struct Member {
    name: String,
    job: String,
    deadline: Timestamp,
    end_watch: EndWatch,
    /// Dies with the supervisor, however that dies.
    _group: Group,
}

impl Member {
    /// Nothing while it is to go on. Otherwise, its ending in case it has to be killed.
    fn ending(&mut self, settings: &Settings, look: &mut Look<'_>) -> Result<Option<Ending>> {
        let limits = &settings.coder;
        if look.has_reached(self.deadline) {
            return Ok(Some(Ending::TimedOut(limits.timeout)));
        }
        let found = self.end_watch.look(&self.job, look)?;
        if found.state != State::Running {
            return Ok(Some(Ending::Killed));
        }
        let printed_at = jobs::last_output_at(&look.app.store, &found.job)?;
        let is_stalled = printed_at.is_some_and(|at| look.has_reached(limits.stall.after(at)));
        Ok(is_stalled.then_some(Ending::Stalled(limits.stall)))
    }
}

/// Dropping it leaves no process.
pub struct Crew<'a> {
    app: &'a Arc<App>,
    id: &'a str,
    settings: &'a Settings,
    argv: &'a [String],
    /// Knows what the jobs print.
    coder: Option<&'static dyn Coder>,
    trusts_project: bool,
    members: Vec<Member>,
    _orphans: Orphans,
    runtime: tokio::runtime::Runtime,
}

impl<'a> Crew<'a> {
    pub fn new(
        app: &'a Arc<App>,
        (id, settings): (&'a str, &'a Settings),
        argv: &'a [String],
        coder: Option<&'static dyn Coder>,
    ) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().context(|| "cannot start")?;
        Ok(Self {
            app,
            id,
            settings,
            argv,
            coder,
            trusts_project: false,
            members: Vec::new(),
            _orphans: Orphans::adopt(),
            runtime,
        })
    }

    /// Lets the jobs take programs from the project, for a command that is allowed to run the project's code anyway.
    pub fn trusting_the_project(self) -> Self {
        Self { trusts_project: true, ..self }
    }

    /// Each member's name and job.
    pub fn roll(&self) -> Vec<String> {
        self.members.iter().map(|member| format!("{} (job {})", member.name, member.job)).collect()
    }

    pub fn size(&self) -> usize {
        self.members.len()
    }

    pub fn launch(&mut self, name: &str, folder: &Path, input: &str) -> Result<()> {
        let mut wrapper = self.app.helper_command()?;
        wrapper.args(["--json", "run", "--detached", "--withhold", SECRET_VARIABLE]);
        wrapper.args([&format!("--name={}-{name}", self.id), "--"]).args(self.argv);
        let sessions = hosts::HOSTS.iter().filter_map(|host| host.coder()).flat_map(Coder::session_variables);
        for variable in sessions.chain(&GIT_PLACES) {
            wrapper.env_remove(variable);
        }
        if self.trusts_project {
            wrapper.env_remove(waitfold_sys::env::WRITABLE_VARIABLE);
        }
        wrapper.current_dir(folder).env("PWD", folder).env("WAITFOLD_SQUAD", self.id).env("WAITFOLD_TASK", name);
        let spawn = || -> std::io::Result<_> {
            let ((said, output), _entered) = (std::io::pipe()?, self.runtime.enter());
            wrapper.stdin(input_file(input.as_bytes())?).stdout(output).stderr(Stdio::null());
            Ok((Group::spawn(wrapper, "waitfold")?, std::io::read_to_string(said)?))
        };
        let (group, said) = spawn().context(|| format!("cannot start {name}"))?;
        let Started { id: job, .. } = helper::read_reply(&said, name)?;
        let deadline = self.settings.coder.timeout.after(Timestamp::now());
        self.members.push(Member { name: name.into(), job, deadline, end_watch: EndWatch::default(), _group: group });
        Ok(())
    }

    /// Blocks until some have ended, or have been ended for their limits or a cancel. Nothing of theirs still runs.
    pub fn next(&mut self) -> Result<Vec<Finished>> {
        let endings = reactor::run(self.app, Arc::default(), |look| {
            let if_cancelled = is_cancelled(self.id, look)?.then_some(Ending::Killed);
            let mut endings = Vec::new();
            for member in &mut self.members {
                endings.push(member.ending(self.settings, look)?.or(if_cancelled.clone()));
            }
            Ok(endings.iter().any(Option::is_some).then_some(endings))
        })?;
        let mut leaving = Vec::new();
        for (member, ending) in std::mem::take(&mut self.members).into_iter().zip(endings.into_iter().flatten()) {
            match ending {
                Some(ending) => leaving.push((member, ending)),
                None => self.members.push(member),
            }
        }
        let crew = &*self;
        std::thread::scope(|scope| {
            let dismissals: Vec<_> = leaving.into_iter().map(|one| scope.spawn(move || crew.dismiss(one))).collect();
            dismissals.into_iter().map(|one| one.join().unwrap_or(Err(Error::new("a job was lost")))).collect()
        })
    }

    /// `if_killed` is its ending unless it has exited by itself.
    fn dismiss(&self, (member, if_killed): (Member, Ending)) -> Result<Finished> {
        let store = &self.app.store;
        let found = jobs::find(store, &member.job, Path::new("/"))?;
        // Whatever this leaves, dropping the member kills.
        let found = jobs::control::kill(self.app, found.clone(), KILL_GRACE).unwrap_or(found);
        let end = found.job.end.as_ref();
        let ending = match end.map(|end| end.exit_code).filter(|_| found.state == State::Exited) {
            Some(0) => Ending::Completed,
            Some(code) => Ending::Exited(code),
            None => if_killed,
        };
        let answer = self.coder.and_then(|coder| {
            let tail = Reader::open(store, &member.job).ok()?.last_bytes(limits::REPORT_BYTES as u64).ok()?;
            text::decode(&tail).lines().rev().find_map(|line| coder.answer(&serde_json::from_str(line).ok()?))
        });
        let said = answer.or(end.map(|end| end.output.clone())).unwrap_or_default();
        let log = jobs::log_path(store, &member.job)?;
        Ok(Finished { name: member.name, ending, said, log, changes: Vec::new(), ignored: Vec::new() })
    }
}
