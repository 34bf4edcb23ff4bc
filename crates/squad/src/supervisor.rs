//! The supervisor: the process that plans, codes, merges and verifies one run.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use waitfold_core::error::{Context, ensure};
use waitfold_core::{Cursor, Result, limits, redact};
use waitfold_hosts as hosts;
use waitfold_store::lease::Lease;
use waitfold_store::log::Draft;
use waitfold_store::store::{BUSY_TIMEOUT, Store};
use waitfold_sys::platform::relay;
use waitfold_sys::trace::Trace;
use waitfold_wait::App;

use super::collector::{PatchCollector, Work};
use super::git::{Git, UserRepo};
use super::git_ops::{Merge, Snapshot};
use super::job_pool::{self, JobPool};
use super::squad_folder::{SquadFolder, in_run};
use super::start::RunSpec;
use super::work_folder::{self, MERGED, WorkFolder};
use super::{PATCH, PATCH_BYTES, apply, kb};
use crate::model::brief::{self, Brief};
use crate::model::options::Task;
use crate::model::planner::{self, Evidence};
use crate::model::run::{Recovery, Run, State};
use crate::model::scope::{self, Scope};
use crate::model::settings::Sandbox;
use crate::model::task::{self, Ending, Finished};
use crate::model::{contract, one_line, some_of};

/// The hidden command that runs [`serve`].
pub const COMMAND: &str = "squad-supervisor";
/// The merged work, for as long as `verify` has not passed.
const UNVERIFIED: &str = "unverified.diff";
const TITLE_CHARACTERS: usize = 80;
/// How long a busy store is tried before an hour's work is given up for it.
const PATIENCE_AT_WORK: Duration = Duration::from_secs(300);

/// A final state, and its summary.
type End = (State, Vec<String>);

/// The supervisor's own copy of the run. Others can write the log, so only a cancel is accepted from there.
struct RunWriter<'a> {
    store: &'a Store,
    run: Run,
    cursor: Cursor,
}

impl RunWriter<'_> {
    /// Records the new state. Returns `false` if the run was cancelled instead.
    fn enter(&mut self, state: State, summary: Vec<String>) -> Result<bool> {
        let Self { store, run: known, cursor: last } = self;
        let subject = super::subject(&known.id);
        let patience = if *last == 0 { BUSY_TIMEOUT } else { PATIENCE_AT_WORK };
        let mut is_retry = false;
        let (entered, cursor) = store.update(patience, || -> Result<_> {
            if std::mem::replace(&mut is_retry, true) {
                let event = store.log()?.last(&subject)?;
                *last = event.as_ref().map_or(0, |event| event.seq);
                // Our own write replaces a record that cannot be read.
                let theirs = event.and_then(|event| super::stored(&event).or_trace("read the run"));
                known.cancel = known.cancel.take().or(theirs.and_then(|found| found.run.cancel));
            }
            if known.cancel.is_some() && !state.is_final() {
                return Ok((None, Vec::new()));
            }
            let run = known.entering(state, summary.clone(), Timestamp::now());
            let draft = Draft::new(subject.clone(), &run)?.if_last_is(*last);
            Ok((Some(run), vec![draft]))
        })?;
        let Some((run, cursor)) = entered.zip(cursor) else { return Ok(false) };
        self.run = run;
        self.cursor = cursor;
        Ok(true)
    }

    /// A cancel is an error here, which the final transition turns into `cancelled`.
    fn advance(&mut self, state: State, summary: Vec<String>) -> Result<()> {
        ensure(self.enter(state, summary)?, "", "cancelled")
    }
}

/// Closes its output once the run is on the log. Until then an error means that nothing has started.
pub fn serve(app: &Arc<App>, spec: &RunSpec) -> Result<()> {
    let squad_folder = SquadFolder::of(&spec.checkout);
    let now = Timestamp::now();
    squad_folder.create()?;
    let work_folder = WorkFolder::create(&spec.work_root, &spec.id, spec.settings.retention_days)?;
    let lease = Lease::temporary(&app.store)?;
    let run = Run {
        id: spec.id.clone(),
        checkout: spec.checkout.clone(),
        worktrees: work_folder.worktrees.clone(),
        title: one_line(&spec.ask.query, TITLE_CHARACTERS),
        started_at: now,
        state: State::Planning,
        since: now,
        summary: Vec::new(),
        polling: spec.settings.polling,
        ignored: spec.ignored.clone(),
        lease: lease.name().into(),
        starter: Some(spec.starter.clone()),
        cancel: None,
        digest: None,
        is_applied: false,
        recovery: Recovery::NotNeeded,
    };
    let mut record = RunWriter { store: &app.store, run, cursor: 0 };
    record.advance(State::Planning, vec!["Taking a snapshot of the checkout, and planning.".into()])?;
    relay::close_output().or_trace("close the output");

    let ended =
        Supervisor::open(app, spec, &squad_folder, &work_folder).and_then(|supervisor| supervisor.work(&mut record));
    let has_coded = record.run.state >= State::Coding;
    let (state, mut summary) = ended.unwrap_or_else(|error| (State::Failed, vec![error.to_string()]));
    if has_coded && !state.is_success() {
        summary.push(record.run.worktrees_note());
    }
    record.enter(state, summary)?;
    drop(lease);
    if record.run.state.is_success() || !has_coded {
        work_folder.clear();
    }
    work_folder::prune(&spec.work_root, &squad_folder, spec.settings.retention_days).context(|| "cannot prune")
}

/// All that the steps of a run share.
struct Supervisor<'a> {
    app: &'a Arc<App>,
    spec: &'a RunSpec,
    squad_folder: &'a SquadFolder,
    work_folder: &'a WorkFolder,
    git: Git,
    base: Snapshot,
    collector: PatchCollector,
}

struct Planned {
    tasks: Vec<Task>,
    brief: Brief,
    evidence: String,
}

impl<'a> Supervisor<'a> {
    fn open(
        app: &'a Arc<App>,
        spec: &'a RunSpec,
        squad_folder: &'a SquadFolder,
        work_folder: &'a WorkFolder,
    ) -> Result<Self> {
        let user_repo = UserRepo::find(&app.env, &spec.checkout)?;
        let git = Git::create(user_repo, work_folder::repository(&spec.work_root, &spec.id), &[])?;
        let base = git.snapshot()?;
        let collector = PatchCollector::prepare(&git, &spec.id, &work_folder.worktrees, &base.tree)?;
        Ok(Self { app, spec, squad_folder, work_folder, git, base, collector })
    }

    fn save(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.squad_folder.write(&in_run(&self.spec.id, name), bytes)
    }

    fn work(&self, record: &mut RunWriter<'_>) -> Result<End> {
        let RunSpec { id, ask, report, settings, .. } = self.spec;
        let planned = self.plan()?;
        if let Some(window) = settings.review_window {
            let plan = format!("Planned: {}", brief::outline(&planned.tasks));
            record.advance(State::Review, vec![plan, format!("Coders start in {window}, unless you cancel.")])?;
            job_pool::pause(self.app, id, window)?;
        }
        record.advance(State::Coding, vec![format!("Starting {}", brief::outline(&planned.tasks))])?;
        kb::remember(self.squad_folder, id, &ask.query, report, settings.kb)?;

        let (mut finished, trees) = self.code(&planned, record)?;
        self.save("report.md", task::report(&finished))?;
        if let Some(failure) = task::failure(&finished) {
            return Ok(failure);
        }
        record.advance(State::Merging, vec!["Merging the coders' work.".into()])?;
        let tree = match self.merge(&finished, &trees)? {
            Ok(tree) => tree,
            Err(conflict) => return Ok((State::Conflict, vec![conflict])),
        };
        let answers = task::answers(&finished);
        let left_out = task::left_out(&finished);
        if tree == self.base.tree {
            let headline = format!("The coders changed nothing.{left_out}");
            return Ok((State::NoChanges, [headline].into_iter().chain(answers).collect()));
        }
        let patch = self.git.patch(&self.base.tree, &tree)?;
        limits::check_size("the patch", patch.len(), PATCH_BYTES)?;
        let changes = scope::describe(&self.git.changes(&self.base.tree, &tree)?.0);
        let stop = if left_out.is_empty() { "" } else { "." };
        let mut summary = vec![format!("{PATCH} changes {changes}{stop}{left_out}")];
        if !settings.verify.is_empty() {
            let command = redact::words(&settings.verify).join(" ");
            self.save(UNVERIFIED, &patch)?;
            record.run.digest = Some(super::digest(&patch));
            record.advance(State::Verifying, vec![format!("Running {command}")])?;
            finished.extend(self.verify(&tree, &planned)?);
            self.save("report.md", task::report(&finished))?;
            if let Some(verifier) = finished.last()
                && let Some(state) = verifier.failure()
            {
                return Ok((state, vec![format!("The merged work fails {command}"), verifier.failure_line()]));
            }
            summary.push(format!("It passes {command}"));
        }
        self.save(PATCH, &patch)?;
        self.squad_folder.remove(&in_run(id, UNVERIFIED)).or_trace("remove the unverified patch");
        record.run.digest = Some(super::digest(&patch));
        Ok((State::Done, summary.into_iter().chain(answers).collect()))
    }

    /// Writes all that the coders will be given, before any of them starts.
    fn plan(&self) -> Result<Planned> {
        let RunSpec { ask, settings, .. } = self.spec;
        let tree = &self.base.tree;
        self.squad_folder.write("contract.json", format!("{:#}\n", contract::contract(settings)))?;
        let files = self.git.files(tree)?;
        let profile = kb::profile(self.squad_folder, tree, &files)?;
        let plan = planner::plan(ask, &files, &profile, settings.read_limits)?;
        let read = |(path, count): &(String, usize)| {
            Ok(Evidence::new(path, files[path], &self.git.read_start(tree, path, *count)?))
        };
        let evidence = plan.readings.iter().map(read).collect::<Result<Vec<_>>>()?;
        let brief = Brief {
            query: ask.query.clone(),
            summary: brief::summary(&plan, &profile, &evidence),
            report: self.spec.report.text.clone(),
            notes: kb::notes(self.squad_folder, settings.kb)?,
            contract: brief::shared_contract(&ask.query, &plan.tasks, self.spec.api_contract.as_ref()),
            verify: settings.verify.clone(),
            is_read_only: settings.execution.sandbox == Sandbox::ReadOnly,
        };
        let evidence = format!("{:#}\n", json!({"scan": plan.scan, "files": evidence}));
        self.save("evidence.json", &evidence)?;
        self.save("plan.md", format!("# Plan\n\n{}\n\n{}", brief::quoted(&ask.query), brief.summary))?;
        if let Some(contract) = &brief.contract {
            self.save("contract.json", contract)?;
        }
        for task in &plan.tasks {
            self.save(&format!("requirements-{}.md", task.name), brief.requirements(task))?;
        }
        Ok(Planned { tasks: plan.tasks, brief, evidence })
    }

    /// Runs the coders until none is left. Returns the result and git tree of each started task, in the plan's order.
    fn code(&self, planned: &Planned, record: &mut RunWriter<'_>) -> Result<(Vec<Finished>, Vec<String>)> {
        let RunSpec { id, settings, host, coder, .. } = self.spec;
        let host = host.as_deref().map(hosts::find).transpose()?;
        let mut job_pool = JobPool::new(self.app, id, settings, coder, host.and_then(|host| host.coder()))?;
        let mut queue = planned.tasks.iter();
        let mut done = std::collections::BTreeMap::new();
        while job_pool.size() > 0 || (queue.len() > 0 && record.run.cancel.is_none()) {
            let progress = format!("{} of {} tasks have ended.", done.len(), planned.tasks.len());
            let running = (job_pool.size() > 0).then(|| format!("Running: {}", some_of(&job_pool.labels())));
            let goes_on = record.enter(State::Coding, [progress].into_iter().chain(running).collect())?;
            if goes_on
                && job_pool.size() < settings.coder.parallel
                && let Some(task) = queue.next()
            {
                let folder = self.work_folder.worktrees.join(&task.name);
                self.git.check_out(&self.base, &self.base.tree, &folder, &task.name, &planned.evidence)?;
                job_pool.launch(&task.name, &folder, &planned.brief.requirements(task))?;
            } else if job_pool.size() > 0 {
                for mut finished in job_pool.next()? {
                    let index = planned.tasks.iter().position(|task| task.name == finished.name).unwrap_or_default();
                    let judged = self.judge(&planned.tasks[index], &mut finished);
                    if let (Err(fault), Ending::Completed) = (&judged, &finished.ending) {
                        finished.ending = Ending::Rejected(fault.to_string());
                    }
                    done.insert(index, (finished, judged.unwrap_or_default()));
                }
            }
        }
        Ok(done.into_values().unzip())
    }

    /// Keeps a coder's work as a patch, however it ended, and gives its tree if that may be used.
    fn judge(&self, task: &Task, finished: &mut Finished) -> Result<String> {
        let Work { tree, ignored } = self.collector.collect(&self.git, &task.name)?;
        let (changes, paths) = self.git.changes(&self.base.tree, &tree)?;
        (finished.changes, finished.ignored) = (changes, ignored);
        let is_allowed = paths.is_empty() || self.spec.settings.execution.sandbox != Sandbox::ReadOnly;
        ensure(is_allowed, "", format_args!("is read-only, and changed {}", scope::describe(&finished.changes)))?;
        self.base.excluded.check(&paths)?;
        scope::check_safety(&finished.changes, &apply::protected(&self.spec.checkout))?;
        Scope::of(task)?.check(&finished.changes).map(|()| tree)
    }

    /// The merged git tree, or else a description of the conflict.
    fn merge(&self, tasks: &[Finished], trees: &[String]) -> Result<Result<String, String>> {
        let mut merged = self.base.tree.clone();
        for (index, tree) in trees.iter().enumerate().filter(|(_, tree)| **tree != self.base.tree) {
            if merged == self.base.tree {
                merged = tree.clone();
                continue;
            }
            merged = match self.git.merge(&self.base, &merged, tree)? {
                Merge::Clean(tree) => tree,
                Merge::Conflicts(paths) => return Ok(Err(task::conflict(&tasks[index], &tasks[..index], &paths))),
            };
        }
        Ok(Ok(merged))
    }

    fn verify(&self, tree: &str, planned: &Planned) -> Result<Vec<Finished>> {
        let RunSpec { id, settings, .. } = self.spec;
        let folder = self.work_folder.worktrees.join(MERGED);
        self.git.check_out(&self.base, tree, &folder, MERGED, &planned.evidence)?;
        let mut job_pool = JobPool::new(self.app, id, settings, &settings.verify, None)?.trusting_the_project();
        job_pool.launch("verify", &folder, "")?;
        let mut finished = Vec::new();
        while job_pool.size() > 0 {
            finished.extend(job_pool.next()?);
        }
        Ok(finished)
    }
}
