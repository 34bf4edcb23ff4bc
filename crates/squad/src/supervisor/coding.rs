//! Runs the coders, and judges their work.

use std::collections::{BTreeMap, HashMap, HashSet};

use waitfold_core::Result;
use waitfold_core::error::ensure;
use waitfold_hosts as hosts;

use super::record::RunWriter;
use super::{Planned, Supervisor};
use crate::apply;
use crate::collector::Work;
use crate::job_pool::{JobPool, Program, task_of};
use crate::model::options::Task;
use crate::model::run::State;
use crate::model::scope::{self, Scope};
use crate::model::settings::Sandbox;
use crate::model::some_of;
use crate::model::task::{Ending, Finished};
use crate::start::RunSpec;

impl Supervisor<'_> {
    /// Runs the coders until none is left. Returns the result and git tree of each started task, in the plan's order.
    pub(super) fn code(&self, planned: &Planned, record: &mut RunWriter<'_>) -> Result<(Vec<Finished>, Vec<String>)> {
        let RunSpec { id, settings, host, coder, .. } = self.spec;
        let host = host.as_deref().map(hosts::find).transpose()?.and_then(|host| host.coder());
        let mut job_pool = JobPool::new(self.app, id, settings)?;
        let launch_coder = |job_pool: &mut JobPool<'_>, task: &Task, worktree: &_| {
            job_pool.launch(&task.name, worktree, Program::Coder(coder, host, &planned.brief.requirements(task)))
        };
        let mut queue = planned.tasks.iter().enumerate();
        let mut at_work = HashMap::new();
        let mut done = BTreeMap::new();
        while job_pool.size() > 0 || (queue.len() > 0 && record.run.cancel.is_none()) {
            let progress = format!("{} of {} tasks have ended.", done.len(), planned.tasks.len());
            let running = (job_pool.size() > 0).then(|| format!("Running: {}", some_of(&job_pool.labels())));
            let goes_on = record.enter(State::Coding, [progress].into_iter().chain(running).collect())?;
            if goes_on
                && job_pool.size() < settings.coder.parallel
                && let Some((index, task)) = queue.next()
            {
                let worktree = self.check_out(&self.start.tree, &task.name, planned)?;
                if settings.setup.is_empty() {
                    launch_coder(&mut job_pool, task, &worktree)?;
                } else {
                    job_pool.launch(&format!("{}.setup", task.name), &worktree, Program::Command(&settings.setup))?;
                }
                at_work.insert(task.name.as_str(), (index, worktree));
            } else if job_pool.size() > 0 {
                for mut finished in job_pool.next()? {
                    let Some((index, worktree)) = at_work.remove(task_of(&finished.name)) else { continue };
                    let task = &planned.tasks[index];
                    if finished.name != task.name {
                        self.collector.note_setup(&self.git, &task.name)?;
                        if finished.ending == Ending::Completed {
                            launch_coder(&mut job_pool, task, &worktree)?;
                            at_work.insert(&task.name, (index, worktree));
                            continue;
                        }
                    }
                    let work = self.collector.collect(&self.git, &task.name);
                    let judged = match work {
                        Ok(work) => {
                            self.discard(worktree);
                            self.judge(task, work, &mut finished)
                        }
                        Err(fault) => {
                            Err(waitfold_core::Error::new(format_args!("{fault}, in {}", worktree.folder.display())))
                        }
                    };
                    if let (Err(fault), Ending::Completed) = (&judged, &finished.ending) {
                        finished.ending = Ending::Rejected(fault.to_string());
                    }
                    done.insert(index, (finished, judged.unwrap_or_default()));
                }
            }
        }
        Ok(done.into_values().unzip())
    }

    /// Gives the tree of a coder's work, if that may be used.
    fn judge(&self, task: &Task, Work { tree, ignored }: Work, finished: &mut Finished) -> Result<String> {
        let (mut changes, paths) = self.git.changes(&self.base.tree, &tree)?;
        if self.start.tree != self.base.tree {
            // The coder answers only for what it has touched. To take back an earlier change is always allowed.
            let own: HashSet<_> =
                self.git.changes(&self.start.tree, &tree)?.0.into_iter().map(|change| change.path).collect();
            changes.retain(|change| own.contains(&change.path));
        }
        (finished.changes, finished.ignored) = (changes, ignored);
        let is_allowed = finished.changes.is_empty() || self.spec.settings.execution.sandbox != Sandbox::ReadOnly;
        ensure(is_allowed, "", format_args!("is read-only, and changed {}", scope::describe(&finished.changes)))?;
        self.base.excluded.check(&paths)?;
        scope::check_safety(&finished.changes, &apply::protected(&self.spec.checkout))?;
        Scope::of(task)?.check(&finished.changes).map(|()| tree)
    }
}
