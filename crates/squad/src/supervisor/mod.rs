//! The supervisor: the process that plans, codes, merges and verifies one run.

mod coding;
mod record;
mod verifying;

use std::cell::RefCell;
use std::sync::Arc;
use std::thread::JoinHandle;

use jiff::Timestamp;
use serde_json::json;
use waitfold_core::error::Context;
use waitfold_core::{Result, limits};
use waitfold_store::lease::Lease;
use waitfold_sys::platform::relay;
use waitfold_sys::trace::Trace;
use waitfold_sys::trees;
use waitfold_wait::App;

use self::record::RunWriter;
use crate::collector::PatchCollector;
use crate::git::{Git, UserRepo};
use crate::git_ops::{Merge, Snapshot};
use crate::model::brief::{self, Brief};
use crate::model::options::Task;
use crate::model::planner::{self, Evidence, Files};
use crate::model::run::{Recovery, Run, State};
use crate::model::settings::Sandbox;
use crate::model::task::{self, Finished};
use crate::model::{contract, one_line, scope, some_of};
use crate::revision::History;
use crate::squad_folder::{SquadFolder, in_run};
use crate::start::RunSpec;
use crate::work_folder::{self, WorkFolder};
use crate::worktree::{Provisions, Worktree};
use crate::{PATCH, PATCH_BYTES, UNVERIFIED, apply, job_pool, kb};

/// The hidden command that runs [`serve`].
pub const COMMAND: &str = "squad-supervisor";
const TITLE_CHARACTERS: usize = 80;

/// A final state, and its summary.
type End = (State, Vec<String>);

fn title(spec: &RunSpec) -> String {
    match &spec.earlier {
        Some(earlier) if spec.verifies_only => format!("Verify {}", earlier.id),
        _ => spec.ask.query.clone(),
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
        title: one_line(&title(spec), TITLE_CHARACTERS),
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

    let supervisor = Supervisor::open(app, spec, &squad_folder, &work_folder);
    let (ended, removals) = match supervisor {
        Ok(supervisor) => (supervisor.work(&mut record), supervisor.removals.take()),
        Err(error) => (Err(error), Vec::new()),
    };
    let has_coded = record.run.state >= State::Coding;
    let (state, mut summary) = ended.unwrap_or_else(|error| (State::Failed, vec![error.to_string()]));
    if has_coded && !state.is_success() {
        summary.push(record.run.work_note());
    }
    record.enter(state, summary)?;
    drop(lease);
    removals.into_iter().for_each(|removal| drop(removal.join()));
    work_folder.clear(has_coded && !record.run.state.is_success());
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
    /// Those of the base.
    files: Files,
    /// What the coders start from: the base, with the work of the run that this one revises.
    start: Merge,
    collector: PatchCollector,
    provisions: Provisions,
    /// The threads that delete finished worktrees.
    removals: RefCell<Vec<JoinHandle<Option<()>>>>,
}

struct Planned {
    tasks: Vec<Task>,
    brief: Brief,
    evidence: String,
    history: History,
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
        let files = git.files(&base.tree)?;
        let start = match &spec.earlier {
            Some(earlier) => earlier.work_on(&git, &base.tree, &app.env, &work_folder.layers)?,
            None => Merge { tree: base.tree.clone(), conflicts: Vec::new() },
        };
        let provisions = Provisions::new(&git, &base, &files, &spec.settings, &work_folder.layers, &app.env)?;
        let collector =
            PatchCollector::prepare(&git, &spec.id, &work_folder.worktrees, &base.tree, provisions.paths())?;
        let removals = RefCell::default();
        Ok(Self { app, spec, squad_folder, work_folder, git, base, files, start, collector, provisions, removals })
    }

    fn save(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.squad_folder.write(&in_run(&self.spec.id, name), bytes)
    }

    fn check_out(&self, tree: &str, name: &str, planned: &Planned) -> Result<Worktree<'_>> {
        let folder = self.work_folder.worktrees.join(name);
        self.git.check_out(&self.base, tree, &folder, name, &planned.evidence)?;
        self.provisions.add_to(folder, name)
    }

    fn discard(&self, worktree: Worktree<'_>) {
        let folder = worktree.discard();
        let remove = move || trees::remove(&folder).or_trace("remove a worktree");
        self.removals.borrow_mut().extend(std::thread::Builder::new().spawn(remove).or_trace("remove a worktree"));
    }

    fn work(&self, record: &mut RunWriter<'_>) -> Result<End> {
        let RunSpec { id, ask, report, settings, .. } = self.spec;
        let planned = self.plan()?;
        if self.spec.verifies_only {
            return self.conclude(&self.start.tree, &planned, Vec::new(), record);
        }
        if let Some(window) = settings.review_window {
            let plan = format!("Planned: {}", brief::outline(&planned.tasks));
            record.advance(State::Review, vec![plan, format!("Coders start in {window}, unless you cancel.")])?;
            job_pool::pause(self.app, id, window)?;
        }
        record.advance(State::Coding, vec![format!("Starting {}", brief::outline(&planned.tasks))])?;
        kb::remember(self.squad_folder, id, &ask.query, report, settings.kb)?;

        let (finished, trees) = self.code(&planned, record)?;
        self.save("report.md", task::report(&finished))?;
        if let Some(failure) = task::failure(&finished) {
            return Ok(failure);
        }
        record.advance(State::Merging, vec!["Merging the coders' work.".into()])?;
        let mut tree = self.start.tree.clone();
        for (index, theirs) in trees.iter().enumerate() {
            let merged = self.git.merge(&self.start.tree, &tree, theirs)?;
            if !merged.conflicts.is_empty() {
                return Ok((
                    State::Conflict,
                    vec![task::conflict(&finished[index], &finished[..index], &merged.conflicts)],
                ));
            }
            tree = merged.tree;
        }
        self.conclude(&tree, &planned, finished, record)
    }

    /// Those of the earlier work's conflicts that `tree` has left unresolved.
    fn unresolved(&self, tree: &str) -> Result<Vec<&String>> {
        let mut paths = Vec::new();
        for path in &self.start.conflicts {
            let text = self.git.read_start(tree, path, PATCH_BYTES)?;
            if self.spec.verifies_only || text.split(|byte| *byte == b'\n').any(|line| line.starts_with(b"<<<<<<< ")) {
                paths.push(path);
            }
        }
        Ok(paths)
    }

    /// Verifies the merged work, and makes the patch.
    fn conclude(
        &self,
        tree: &str,
        planned: &Planned,
        finished: Vec<Finished>,
        record: &mut RunWriter<'_>,
    ) -> Result<End> {
        let unresolved = self.unresolved(tree)?;
        if !unresolved.is_empty() {
            return Ok((State::Conflict, vec![format!("The earlier work has conflicts in: {}", some_of(&unresolved))]));
        }
        let (changes, paths) = self.git.changes(&self.base.tree, tree)?;
        if self.spec.earlier.is_some() {
            // The earlier work comes from files that an agent can write, and may be what was rejected.
            self.base.excluded.check(&paths)?;
            scope::check_safety(&changes, &apply::protected(&self.spec.checkout))?;
            scope::check_within_any(&changes, &planned.history.tasks)?;
        }
        let patch = self.git.patch(&self.base.tree, tree)?;
        limits::check_size("the patch", patch.len(), PATCH_BYTES)?;
        let left_out = task::left_out(&finished);
        let answers = task::answers(&finished);
        let (state, headline) = match (changes.is_empty(), self.spec.verifies_only) {
            (true, true) => (State::NoChanges, "The checkout has all of this work already.".into()),
            (true, false) => (State::NoChanges, format!("The coders changed nothing.{left_out}")),
            (false, _) => {
                let stop = if left_out.is_empty() { "" } else { "." };
                record.run.digest = Some(crate::digest(&patch));
                (State::Done, format!("{PATCH} changes {}{stop}{left_out}", scope::describe(&changes)))
            }
        };
        let mut summary = vec![headline];
        let needs_verify = !self.spec.settings.verify.is_empty() && !planned.brief.is_read_only;
        if needs_verify {
            if state == State::Done {
                self.save(UNVERIFIED, &patch)?;
            }
            match self.verify(tree, &changes, planned, finished, record)? {
                Ok(line) => summary.push(line),
                Err(failure) => return Ok(failure),
            }
        }
        if state == State::Done {
            self.save(PATCH, &patch)?;
            if needs_verify {
                self.squad_folder.remove(&in_run(&self.spec.id, UNVERIFIED)).or_trace("remove the unverified patch");
            }
        }
        Ok((state, summary.into_iter().chain(answers).collect()))
    }

    /// What a coder is told of the run that this one revises.
    fn describe_earlier(&self) -> String {
        let Some(earlier) = &self.spec.earlier else { return String::new() };
        let mut parts: Vec<_> = earlier.history.queries.iter().map(|query| format!("It was asked: {query}")).collect();
        let tasks = earlier.history.tasks.iter().filter(|task| !task.query.is_empty());
        parts.extend(tasks.map(|task| format!("Its task {} was asked: {}", task.name, task.query)));
        parts.push(earlier.ending.clone());
        if !self.start.conflicts.is_empty() {
            parts.push(format!("Resolve the conflicts in: {}", self.start.conflicts.join(", ")));
        }
        parts.join("\n\n")
    }

    /// Writes all that the coders will be given, before any of them starts.
    fn plan(&self) -> Result<Planned> {
        let RunSpec { ask, settings, .. } = self.spec;
        let tree = &self.base.tree;
        self.squad_folder.write("contract.json", format!("{:#}\n", contract::contract(settings)))?;
        let files = &self.files;
        let profile = kb::profile(self.squad_folder, tree, files)?;
        let plan = planner::plan(ask, files, &profile, settings.read_limits)?;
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
            dependencies: self.collector.provided.clone(),
            earlier: self.describe_earlier(),
        };
        let mut history = self.spec.earlier.as_ref().map(|earlier| earlier.history.clone()).unwrap_or_default();
        history.queries.extend(Some(ask.query.clone()).filter(|query| !query.is_empty()));
        history.layers.push(self.spec.layer.clone());
        if self.spec.has_own_tasks || history.tasks.is_empty() {
            history.tasks.extend(plan.tasks.iter().cloned());
        }
        history.save(&self.git)?;
        let evidence = format!("{:#}\n", json!({"scan": plan.scan, "files": evidence}));
        self.save("evidence.json", &evidence)?;
        self.save("plan.md", format!("# Plan\n\n{}\n\n{}", brief::quoted(&ask.query), brief.summary))?;
        if let Some(contract) = &brief.contract {
            self.save("contract.json", contract)?;
        }
        for task in &plan.tasks {
            self.save(&format!("requirements-{}.md", task.name), brief.requirements(task))?;
        }
        Ok(Planned { tasks: plan.tasks, brief, evidence, history })
    }
}
