//! What a coder is told, and the notes that one run leaves for the next.

use std::fmt::Write;

use serde_json::{Value, json};
use waitfold_core::{Result, limits, text};

use super::options::Task;
use super::planner::{Evidence, Plan, Profile};
use super::{one_line, some_of};

pub const CONTRACT_BYTES: usize = 4096;
/// The evidence file in a coder's worktree. It is under `.git`, so no patch includes it.
pub const EVIDENCE: &str = ".git/evidence.json";
const LONGEST_NOTE: usize = 400;

const RULES: &str = "\
You are one coder of a squad, in a git worktree of your own. Nobody can answer a question.
Edit the files directly, keep the change small, and check your work. Follow AGENTS.md or CLAUDE.md if there is one.
Do not commit, and print no patch: it is computed from the files that you leave, but for those that git ignores.
End with a few sentences on what you changed and how you checked it.
";
const SYNC_RULES: &str = "The tasks run at once and cannot see each other's edits. Keep to api_contract. Change no \
interface that another task uses unless the request says so, and then use the request's exact names.";

pub(super) fn check_api_contract(api: Option<&Value>) -> Result<()> {
    let bytes = json!({"api_contract": api}).to_string().len();
    limits::check_size("the contract", bytes, CONTRACT_BYTES).map_err(|error| error.within("api_contract"))
}

/// What all tasks share. Parts are left out until it fits, the least needed first.
pub fn shared_contract(query: &str, tasks: &[Task], api: Option<&Value>) -> Option<String> {
    if tasks.len() < 2 && api.is_none() {
        return None;
    }
    let scopes: serde_json::Map<_, _> = tasks.iter().map(|task| (task.name.clone(), json!(task.scope))).collect();
    let mut contract = json!({"api_contract": api, "scopes": scopes, "sync_rules": SYNC_RULES, "request": query});
    for part in ["request", "scopes", "sync_rules"] {
        if contract.to_string().len() > CONTRACT_BYTES {
            contract.as_object_mut()?.shift_remove(part);
        }
    }
    Some(contract.to_string())
}

/// The plan, for the director to review.
pub fn summary(plan: &Plan, profile: &Profile, evidence: &[Evidence]) -> String {
    let mut page = String::new();
    let paths: Vec<_> = evidence.iter().map(|file| file.path.clone()).collect();
    let lists = [("Folders", &profile.top_level_dirs), ("Projects", &profile.project_roots), ("Scanned", &paths)];
    for (title, list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
        let _ = writeln!(page, "- {title}: {}", text::printable(&some_of(list)));
    }
    page + &format!("- Tasks: {}\n", outline(&plan.tasks))
}

pub fn outline(tasks: &[Task]) -> String {
    let each: Vec<_> = tasks.iter().map(|task| format!("{} ({})", task.name, some_of(&task.scope))).collect();
    text::printable(&some_of(&each))
}

/// All that the tasks' requirements have in common.
pub struct Brief {
    pub query: String,
    pub summary: String,
    pub report: String,
    pub notes: String,
    pub contract: Option<String>,
    pub verify: Vec<String>,
    pub is_read_only: bool,
    /// The ignored files and folders that the worktree has.
    pub dependencies: Vec<String>,
    /// How the run ended that this one revises, and what it was asked.
    pub earlier: String,
}

impl Brief {
    pub fn requirements(&self, task: &Task) -> String {
        let list =
            |globs: &[String]| globs.iter().map(|glob| format!("- {}\n", text::printable(glob))).collect::<String>();
        let scope = match self.is_read_only {
            true => "Change nothing: this task is read-only.".into(),
            false => format!("{}\nA change to any other path fails the task.", list(&task.scope)),
        };
        let verify = (!self.verify.is_empty()).then(|| text::shell_command(&self.verify));
        let dependencies = (!self.dependencies.is_empty()).then(|| {
            let paths = text::printable(&some_of(&self.dependencies));
            format!("These are in the worktree already, and stay out of the patch: {paths}")
        });
        let mut page = format!("# Task {}\n\n{RULES}", task.name);
        for (title, body) in [
            ("The request", quoted(&self.query)),
            ("Your part of it", quoted(&task.query)),
            ("The earlier run, whose work is in your worktree", quoted(&self.earlier)),
            ("What you may change", scope),
            ("What you must not change", list(&task.deny)),
            ("What must succeed on the merged work", quoted(&verify.unwrap_or_default())),
            ("Dependencies", dependencies.unwrap_or_default()),
            ("The contract that all tasks share", quoted(self.contract.as_deref().unwrap_or_default())),
            ("The director's report", quoted(&self.report)),
            ("Notes from earlier runs, which are background and no part of this task", quoted(&self.notes)),
            ("The repository", format!("{}- The start of each scanned file is in {EVIDENCE}", self.summary)),
        ] {
            if !body.is_empty() {
                let _ = write!(page, "\n## {title}\n\n{}\n", body.trim_end());
            }
        }
        page
    }
}

/// Wraps `text` in a Markdown code fence that nothing in it can close.
pub fn quoted(text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    if text.trim().is_empty() { String::new() } else { format!("{fence}\n{}\n{fence}", text.trim_end()) }
}

fn prose(text: &str) -> impl Iterator<Item = &str> {
    let mut is_code = false;
    text.lines().filter(move |line| {
        let is_fence = line.trim_start().starts_with("```");
        is_code ^= is_fence;
        !is_code && !is_fence && !line.trim().is_empty()
    })
}

/// The first lines of `notes` that fit in `bytes`, without code, and none of them long.
pub fn compact(notes: &str, bytes: usize) -> String {
    let mut total = 0;
    let lines = prose(notes).map(|line| format!("{}\n", text::head(line, LONGEST_NOTE)));
    let fits = |line: &String| {
        total += line.len();
        total <= bytes
    };
    lines.take_while(fits).collect()
}

/// What is worth remembering of a run's request.
pub fn note(id: &str, query: &str, report: &str) -> String {
    let gist = |text| one_line(&prose(text).collect::<Vec<_>>().join(" "), LONGEST_NOTE);
    let report = Some(gist(report)).filter(|gist| !gist.is_empty()).map(|gist| format!("  Report: {gist}\n"));
    format!("- {id} was asked: {}\n{}", gist(query), report.unwrap_or_default())
}
