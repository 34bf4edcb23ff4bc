//! A run's jobs: started through `waitfold run`, watched through the reactor, and ended with all that they started.

use std::path::PathBuf;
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
use waitfold_sys::env::WRITABLE_VARIABLE;
use waitfold_sys::helper;
use waitfold_sys::platform::{Group, Orphans};
use waitfold_sys::trace::Trace;
use waitfold_wait::App;
use waitfold_wait::reactor::{self, Look};

use super::git::input_file;
use crate::model::settings::{Sandbox, Settings};
use crate::model::task::{Ending, Finished};
use crate::worktree::Worktree;

const KILL_GRACE: Span = Span::seconds(2);
/// These would lead a coder's git back to the user's repository.
const GIT_PLACES: [&str; 5] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];

pub fn task_of(job_name: &str) -> &str {
    job_name.split('.').next().unwrap_or_default()
}

/// Whether someone has asked for the run to stop. Also subscribes `look` to changes of the run.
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

struct RunningJob {
    name: String,
    job: String,
    folder: PathBuf,
    deadline: Timestamp,
    end_watch: EndWatch,
    /// Parses the final answer from its output, if it is a known host.
    coder: Option<&'static dyn Coder>,
    /// Kills the job when the supervisor ends, even by SIGKILL.
    _group: Group,
}

impl RunningJob {
    /// `None` while the job should keep running. Otherwise, the ending to report if it has to be killed.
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

/// What a job runs.
#[derive(Clone, Copy)]
pub enum Program<'a> {
    /// With its host, if it is a known one, and its requirements.
    Coder(&'a [String], Option<&'static dyn Coder>, &'a str),
    /// `setup` or `verify`, which may run the project's code, and so may take programs from the worktree.
    Command(&'a [String]),
}

/// The running jobs of one run. Dropping the pool kills them and their descendants.
pub struct JobPool<'a> {
    app: &'a Arc<App>,
    id: &'a str,
    settings: &'a Settings,
    jobs: Vec<RunningJob>,
    _orphans: Orphans,
    runtime: tokio::runtime::Runtime,
}

impl<'a> JobPool<'a> {
    pub fn new(app: &'a Arc<App>, id: &'a str, settings: &'a Settings) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().context(|| "cannot start")?;
        Ok(Self { app, id, settings, jobs: Vec::new(), _orphans: Orphans::adopt(), runtime })
    }

    /// The task name and job id of each running job.
    pub fn labels(&self) -> Vec<String> {
        self.jobs.iter().map(|running| format!("{} (job {})", running.name, running.job)).collect()
    }

    pub fn size(&self) -> usize {
        self.jobs.len()
    }

    /// `name` is a task's, or `verify`. Whatever follows a dot in it tells the task's jobs apart.
    pub fn launch(&mut self, name: &str, worktree: &Worktree<'_>, program: Program<'_>) -> Result<()> {
        let mut wrapper = self.app.helper_command()?;
        wrapper.args(["--json", "run", "--detached", "--withhold", SECRET_VARIABLE]);
        let (argv, coder, input) = match program {
            Program::Coder(argv, coder, input) => {
                let has_sandbox = coder.is_some() && self.settings.execution.sandbox != Sandbox::DangerFullAccess;
                // The director of a call over MCP is in a sandbox too, and wrote what the worktree has.
                wrapper
                    .envs(worktree.redirected_variables(&self.app.env, has_sandbox || self.app.env.writable.is_some()));
                (argv.to_vec(), coder, input)
            }
            Program::Command(argv) => {
                wrapper.envs(worktree.redirected_variables(&self.app.env, false)).env_remove(WRITABLE_VARIABLE);
                (argv.iter().map(|word| worktree.redirected_word(word)).collect(), None, "")
            }
        };
        worktree.enter(&mut wrapper, &self.app.env).context(|| format!("cannot start {name}"))?;
        wrapper.args([&format!("--name={}-{name}", self.id), "--"]).args(argv);
        let sessions = hosts::HOSTS.iter().filter_map(|host| host.coder()).flat_map(Coder::session_variables);
        for variable in sessions.chain(&GIT_PLACES) {
            wrapper.env_remove(variable);
        }
        wrapper.env("WAITFOLD_SQUAD", self.id).env("WAITFOLD_TASK", task_of(name));
        let spawn = || -> std::io::Result<_> {
            let (said, output) = std::io::pipe()?;
            let _entered = self.runtime.enter();
            wrapper.stdin(input_file(input.as_bytes())?).stdout(output).stderr(Stdio::null());
            Ok((Group::spawn(wrapper, "waitfold")?, std::io::read_to_string(said)?))
        };
        let (group, said) = spawn().context(|| format!("cannot start {name}"))?;
        let Started { id: job, .. } = helper::read_reply(&said, name)?;
        let deadline = self.settings.coder.timeout.after(Timestamp::now());
        self.jobs.push(RunningJob {
            name: name.into(),
            job,
            folder: worktree.folder.clone(),
            deadline,
            end_watch: EndWatch::default(),
            coder,
            _group: group,
        });
        Ok(())
    }

    /// Blocks until at least one job has exited, or was killed for a time limit or a cancel. Its descendants are gone
    /// too.
    pub fn next(&mut self) -> Result<Vec<Finished>> {
        let endings = reactor::run(self.app, Arc::default(), |look| {
            let if_cancelled = is_cancelled(self.id, look)?.then_some(Ending::Killed);
            let mut endings = Vec::new();
            for running in &mut self.jobs {
                endings.push(running.ending(self.settings, look)?.or(if_cancelled.clone()));
            }
            Ok(endings.iter().any(Option::is_some).then_some(endings))
        })?;
        let mut ended = Vec::new();
        for (running, ending) in std::mem::take(&mut self.jobs).into_iter().zip(endings.into_iter().flatten()) {
            match ending {
                Some(ending) => ended.push((running, ending)),
                None => self.jobs.push(running),
            }
        }
        let job_pool = &*self;
        std::thread::scope(|scope| {
            let threads: Vec<_> = ended.into_iter().map(|job| scope.spawn(move || job_pool.finish(job))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap_or(Err(Error::new("a job was lost")))).collect()
        })
    }

    /// Stops a job and collects its result. `if_killed` is reported unless the job exited by itself.
    fn finish(&self, (running, if_killed): (RunningJob, Ending)) -> Result<Finished> {
        let store = &self.app.store;
        let found = jobs::by_id(store, &running.job)?
            .ok_or_else(|| Error::new(format_args!("there is no job {}", running.job)))?;
        // Dropping `running` kills whatever survives this.
        let found = jobs::control::kill(self.app, found.clone(), KILL_GRACE).or_trace("stop a job").unwrap_or(found);
        let end = found.job.end.as_ref();
        let ending = match end.map(|end| end.exit_code).filter(|_| found.state == State::Exited) {
            Some(0) => Ending::Completed,
            Some(code) => Ending::Exited(code),
            None => if_killed,
        };
        let answer = running.coder.and_then(|coder| {
            let reader = Reader::open(store, &running.job).or_trace("open a coder's log")?;
            let tail = reader.last_bytes(limits::REPORT_BYTES as u64).or_trace("read a coder's log")?;
            text::decode(&tail).lines().rev().find_map(|line| coder.answer(&serde_json::from_str(line).ok()?))
        });
        let said = answer.or(end.map(|end| end.output.clone())).unwrap_or_default();
        // The worktree is about to go, and its paths are as good in the checkout.
        let said = said.replace(&*running.folder.join("").to_string_lossy(), "");
        let log = jobs::log_path(store, &running.job)?;
        Ok(Finished { name: running.name, ending, said, log, changes: Vec::new(), ignored: Vec::new() })
    }
}
