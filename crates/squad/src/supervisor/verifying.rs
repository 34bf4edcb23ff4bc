//! Runs `verify` on the merged work, and after a failure on the checkout as it was.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;
use waitfold_core::{Error, Result, Span, redact};

use super::record::RunWriter;
use super::{End, Planned, Supervisor};
use crate::dependencies::INCLUDE_FILE;
use crate::job_pool::{JobPool, Program};
use crate::model::dependencies::is_manifest;
use crate::model::run::State;
use crate::model::scope::Change;
use crate::model::task::{self, Ending, Finished};
use crate::worktree::Worktree;

/// The worktrees. No task's name has a dot.
const MERGED: &str = "merged.all";
const BASE: &str = "base.all";
const VERIFY: &str = "verify";
/// A file's time can lag the clock by this much.
const TIMER_TICK: Span = Span::millis(10);

/// What became of `verify` on one tree.
enum Trial {
    SetupFailed(Finished),
    /// It would test this installed copy of a package, and not the package.
    Misled(String),
    /// With the tracked files that it, or `setup`, changed.
    Ran(Finished, BTreeSet<String>),
}

impl Supervisor<'_> {
    fn run_to_end(&self, name: &str, worktree: &Worktree<'_>, argv: &[String]) -> Result<Finished> {
        let mut job_pool = JobPool::new(self.app, &self.spec.id, &self.spec.settings)?;
        job_pool.launch(name, worktree, Program::Command(argv))?;
        job_pool.next()?.pop().ok_or_else(|| Error::new("a job was lost"))
    }

    /// An installed copy of what `changes` touch, unless it has been installed again since `time`.
    fn stale_copy(&self, worktree: &Worktree<'_>, changes: &[Change], time: Timestamp) -> Option<String> {
        let checkout = &self.spec.checkout;
        let code = || changes.iter().map(|change| &change.path).filter(|path| !path.ends_with(".md"));
        // The search reads every manifest, and the trial without the patch has no changes.
        code().next()?;
        let mut copies = self.provisions.installed_copies(&self.files);
        copies.retain(|copy| code().any(|path| Path::new(path).starts_with(&copy.source)));
        let stale = copies.iter().find(|copy| !worktree.has_replaced(&copy.record, time))?.record.parent()?;
        Some(stale.strip_prefix(checkout).unwrap_or(stale).display().to_string())
    }

    fn trial_in(&self, worktree: &Worktree<'_>, name: &str, job: &str, changes: &[Change]) -> Result<Trial> {
        let settings = &self.spec.settings;

        let mut set_up_at = Timestamp::MAX;
        if !settings.setup.is_empty() {
            // Files that we have just provided must be older than any that `setup` writes.
            set_up_at = Timestamp::now();
            std::thread::sleep(TIMER_TICK.duration());
            let setup = self.run_to_end(&format!("{job}.setup"), worktree, &settings.setup)?;
            if setup.ending != Ending::Completed {
                return Ok(Trial::SetupFailed(setup));
            }
        }
        if let Some(copy) = self.stale_copy(worktree, changes, set_up_at) {
            return Ok(Trial::Misled(copy));
        }
        let finished = self.run_to_end(job, worktree, &settings.verify)?;
        Ok(Trial::Ran(finished, self.git.modified(&worktree.folder, &self.git.index(name))?))
    }

    fn trial(&self, tree: &str, name: &str, job: &str, changes: &[Change], planned: &Planned) -> Result<Trial> {
        let worktree = self.check_out(tree, name, planned)?;
        let trial = self.trial_in(&worktree, name, job, changes);
        self.discard(worktree);
        trial
    }

    /// A sentence on how `verify` fares without the patch.
    fn try_without_patch(&self, planned: &Planned, reported: &mut Vec<Finished>) -> Result<String> {
        let (finished, has_run) = match self.trial(&self.base.tree, BASE, "verify.base", &[], planned)? {
            Trial::Ran(finished, _) => (finished, true),
            Trial::SetupFailed(finished) => (finished, false),
            Trial::Misled(_) => return Ok(String::new()),
        };
        let sentence = match finished.ending {
            Ending::Completed => "It passes without the patch.".into(),
            Ending::Exited(_) if has_run => format!(
                "It fails without the patch too (log: {}). If it passes in the checkout, the worktree lacks an ignored file: \
                 make that with setup or, if no build makes it, name it in {INCLUDE_FILE}.",
                finished.log.display()
            ),
            Ending::Exited(_) => "setup fails without the patch too.".into(),
            _ => "Without the patch, it did not finish.".into(),
        };
        reported.push(finished);
        Ok(sentence)
    }

    /// A sentence, with a leading space, if the patch may need other dependencies than `verify` had.
    fn dependency_caveat(&self, changes: &[Change]) -> String {
        let has_old_ones = self.spec.settings.setup.is_empty() && !self.collector.provided.is_empty();
        let manifest = changes.iter().map(|change| &change.path).find(|path| has_old_ones && is_manifest(path));
        let sentence = |path| {
            format!(" The patch changes {path}, but the dependencies were the checkout's: install them with setup.")
        };
        manifest.map(sentence).unwrap_or_default()
    }

    /// The summary's line for a pass, or else the end of the run.
    pub(super) fn verify(
        &self,
        tree: &str,
        changes: &[Change],
        planned: &Planned,
        mut reported: Vec<Finished>,
        record: &mut RunWriter<'_>,
    ) -> Result<Result<String, End>> {
        let command = redact::words(&self.spec.settings.verify).join(" ");
        record.advance(State::Verifying, vec![format!("Running {command}")])?;
        let (finished, edited) = match self.trial(tree, MERGED, VERIFY, changes, planned)? {
            Trial::Ran(finished, edited) => (finished, edited),
            Trial::SetupFailed(finished) => (finished, BTreeSet::new()),
            Trial::Misled(copy) => {
                let cause =
                    format!("{command} cannot test the patch, since {copy} is an installed copy of what it changes.");
                let remedy = "Install that package as a link (editable), or install it again with setup.";
                return Ok(Err((State::Failed, vec![cause, remedy.into()])));
            }
        };
        reported.push(finished.clone());
        self.save("report.md", task::report(&reported))?;
        let caveat = self.dependency_caveat(changes);
        let Some(state) = finished.failure() else {
            let line = task::judge_pass(&command, changes, &edited);
            return Ok(line.map(|line| if caveat.is_empty() { line } else { format!("{line}.{caveat}") }));
        };
        let mut headline = match changes {
            [] => format!("The coders changed nothing, and the checkout fails {command}."),
            _ if finished.name != VERIFY => "setup fails on the merged work.".into(),
            _ => format!("The merged work fails {command}."),
        };
        if !changes.is_empty() && matches!(finished.ending, Ending::Exited(_)) {
            record.advance(
                State::Verifying,
                vec![format!("{headline} Trying it without the patch."), finished.failure_line()],
            )?;
            headline = format!("{headline} {}", self.try_without_patch(planned, &mut reported)?);
            self.save("report.md", task::report(&reported))?;
        }
        Ok(Err((state, vec![headline + &caveat, finished.failure_line()])))
    }
}
