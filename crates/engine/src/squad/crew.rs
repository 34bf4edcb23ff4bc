//! A run's jobs: started through `waitfold run`, waited for in the one wait loop, and ended with all that they started.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use waitfold_core::error::{Context, ensure};
use waitfold_core::jobs::State;
use waitfold_core::outcome::{Outcome, Status};
use waitfold_core::request::Request;
use waitfold_core::squad::settings::Settings;
use waitfold_core::squad::task::{Ending, Finished};
use waitfold_core::wait::{Verdict, Wait};
use waitfold_core::{Error, Result, Span, limits, text};

use super::git::input_file;
use crate::hosts::coder::Coder;
use crate::jobs::output::Reader;
use crate::log::nats::LOGIN_VARIABLE;
use crate::platform::{Group, Orphans};
use crate::wait::{Call, Guard, Waiter};
use crate::watch::Look;
use crate::{Engine, hosts, jobs};

const KILL_GRACE: Span = Span::seconds(2);
/// These would lead a coder's git back to the user's repository.
const GIT_PLACES: [&str; 5] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];

struct Cancel(String);

impl Guard for Cancel {
    fn look(&mut self, look: &mut Look<'_>, _: &Wait) -> Result<Option<Verdict>> {
        let subject = super::subject(&self.0);
        let found = look.log(&subject)?.last(&subject)?.as_ref().and_then(super::stored);
        Ok(found.and_then(|found| found.run.cancel).map(|reason| Verdict::new(Status::Cancelled, reason)))
    }
}

/// Blocks until one of `wake_on` resolves, the run is cancelled, or `deadline`.
pub fn pause(engine: &Arc<Engine>, id: &str, wake_on: Vec<Value>, deadline: Timestamp) -> Result<Outcome> {
    let never = json!({"kind": "signal", "key": crate::random_id(16)});
    let request =
        Request { targets: vec![never], wake_on: Some(wake_on), deadline: Some(deadline), ..Request::default() };
    let outcome = Waiter::new(engine, request, Call::inner(vec![Box::new(Cancel(id.into()))]))?.run(&mut |_, _| {});
    ensure(outcome.status != Status::Error, "", &outcome.reason)?;
    Ok(outcome)
}

struct Member {
    name: String,
    job: String,
    deadline: Timestamp,
    /// Dies with the supervisor, however that dies.
    _group: Group,
}

/// Dropping it leaves no process.
pub struct Crew<'a> {
    engine: &'a Arc<Engine>,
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
        engine: &'a Arc<Engine>,
        (id, settings): (&'a str, &'a Settings),
        argv: &'a [String],
        coder: Option<&'static dyn Coder>,
    ) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().context(|| "cannot start")?;
        Ok(Self {
            engine,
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
        let mut wrapper = self.engine.own_command()?;
        wrapper.args(["--json", "run", "--detached", "--withhold", LOGIN_VARIABLE]);
        wrapper.args([&format!("--name={}-{name}", self.id), "--"]).args(self.argv);
        let sessions = hosts::HOSTS.iter().filter_map(|host| host.coder()).flat_map(Coder::session_variables);
        for variable in sessions.chain(&GIT_PLACES) {
            wrapper.env_remove(variable);
        }
        if self.trusts_project {
            wrapper.env_remove(crate::env::WRITABLE_VARIABLE);
        }
        wrapper.current_dir(folder).env("PWD", folder).env("WAITFOLD_SQUAD", self.id).env("WAITFOLD_TASK", name);
        let spawn = || -> std::io::Result<_> {
            let ((said, output), _entered) = (std::io::pipe()?, self.runtime.enter());
            wrapper.stdin(input_file(input.as_bytes())?).stdout(output).stderr(Stdio::null());
            Ok((Group::spawn(wrapper, "waitfold")?, std::io::read_to_string(said)?))
        };
        let (group, said) = spawn().context(|| format!("cannot start {name}"))?;
        let started: Value = serde_json::from_str(&said).unwrap_or_default();
        let job = started["id"].as_str().ok_or_else(|| Error::new(format_args!("cannot start {name}: {said}")))?;
        let deadline = self.settings.coder.timeout.after(Timestamp::now());
        self.members.push(Member { name: name.into(), job: job.into(), deadline, _group: group });
        Ok(())
    }

    /// Blocks until some have ended, or have been ended for their limits or a cancel. Nothing of theirs still runs.
    pub fn next(&mut self) -> Result<Vec<Finished>> {
        let limits = &self.settings.coder;
        let watch = |member: &Member| json!({"kind": "job", "name": member.job, "stall": limits.stall});
        let deadline = self.members.iter().map(|member| member.deadline).min().unwrap_or_default();
        let outcome = pause(self.engine, self.id, self.members.iter().map(watch).collect(), deadline)?;
        let mut leaving = Vec::new();
        for member in std::mem::take(&mut self.members) {
            match outcome.triggered.iter().find(|card| card.name.value == member.job) {
                Some(card) if card.state == "stalled" => leaving.push((member, Ending::Stalled(limits.stall))),
                None if member.deadline <= Timestamp::now() => leaving.push((member, Ending::TimedOut(limits.timeout))),
                None if outcome.status != Status::Cancelled => self.members.push(member),
                _ => leaving.push((member, Ending::Killed)),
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
        let store = &self.engine.store;
        let found = jobs::find(store, &member.job, Path::new("/"))?;
        // Whatever this leaves, dropping the member kills.
        let found = jobs::control::kill(self.engine, found.clone(), KILL_GRACE).unwrap_or(found);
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
