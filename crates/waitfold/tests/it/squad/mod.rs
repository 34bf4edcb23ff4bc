//! Squads, with real git and shell scripts as coders.

mod apply;
mod checkouts;
mod commands;
mod dependencies;
mod endings;
#[cfg(target_os = "linux")] // needs strace
mod journal;
mod letter_case;
mod planning;
mod revisions;
mod safety;
mod verifying;

use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use waitfold_core::text::fingerprint;

use crate::support::*;

const SHELF: &str = ".codex/supervisor-squad";
const CONFIG: &str = "../home/.config/waitfold/config.toml";
const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";
/// Keeps a coder at work until the test releases it, or its sandbox is gone.
const HELD: &str = r#"touch "$HOME/$WAITFOLD_TASK.held"; while [ -e "$HOME/held" ]; do sleep 0.02; done"#;

/// A repository with one commit, whose coder runs the script that a test gives for its task.
struct Repo(Sandbox);

impl Deref for Repo {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Repo {
    fn new() -> Self {
        let repo = Self(Sandbox::new());
        let coder = r#"cat > "$HOME/$WAITFOLD_TASK.prompt"; . "$HOME/$WAITFOLD_TASK.sh""#;
        repo.write(CONFIG, format!("[squad]\nreview_window = 0\ncoder.command = ['sh', '-ec', '{coder}']\n"));
        repo.write("../home/held", "");
        for path in ["a.txt", "b.txt", "web/package.json", "web/src/app.js", "api/go.mod"] {
            repo.write(path, LINES.replace('5', path));
        }
        repo.write("README.md", "The read-me's words.\n");
        repo.write(".gitignore", "*.log\n");
        for words in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "First"]] {
            repo.git(words);
        }
        repo
    }

    /// Options with one task for each name and script.
    fn tasks(&self, scripts: &[(&str, &str)]) -> Value {
        scripts.iter().for_each(|(name, script)| _ = self.write(format!("../home/{name}.sh"), script));
        json!({"tasks": scripts.iter().map(|(name, _)| json!({"name": name})).collect::<Vec<_>>()})
    }

    fn starter(&self, query: &str, options: Value) -> Run {
        self.cli(&["squad", "start", query, "--options", &options.to_string()])
    }

    /// The id of a run that has just started.
    #[track_caller]
    fn start(&self, options: Value) -> String {
        id(&self.starter("Do the work", options).run().success().json())
    }

    /// The final reply of a run.
    fn finish(&self, options: Value) -> Value {
        self.starter("Do the work", options).arg("--wait").run().json()
    }

    /// The id of a run whose one coder has made a patch with `script`.
    #[track_caller]
    fn done(&self, script: &str) -> String {
        let reply = self.finish(self.tasks(&[("a", script)]));
        assert_ends(&reply, "done", &[]);
        id(&reply)
    }

    fn squad(&self, args: &[&str]) -> Value {
        self.cli(&["squad"]).args(args).run().json()
    }

    fn until_held(&self, task: &str) {
        until("the coder is at work", || self.home.join(format!("{task}.held")).exists());
    }

    fn release(&self) {
        std::fs::remove_file(self.home.join("held")).unwrap();
    }

    fn prompt(&self, task: &str) -> String {
        self.read(format!("../home/{task}.prompt"))
    }

    fn pid(&self, name: &str) -> u32 {
        self.read(self.home.join(name)).trim().parse().unwrap()
    }

    fn file_of(&self, id: &str, name: &str) -> PathBuf {
        self.path(format!("{SHELF}/runs/{id}/{name}"))
    }

    fn workshop(&self, id: &str) -> PathBuf {
        self.home.join(".local/share/waitfold/squads").join(id)
    }

    /// The name, mode and contents of all in the checkout, `.git` included, but for the squad's own folder.
    fn contents(&self) -> String {
        let mut lines = Vec::new();
        let mut queue = vec![self.project.clone()];
        while let Some(path) = queue.pop() {
            let metadata = path.symlink_metadata().unwrap();
            if metadata.is_dir() {
                let entries = path.read_dir().unwrap().map(|entry| entry.unwrap().path());
                queue.extend(entries.filter(|entry| *entry != self.path(".codex")));
            }
            let sum = metadata.is_file().then(|| fingerprint(&std::fs::read(&path).unwrap()));
            let name = path.strip_prefix(&self.project).unwrap();
            lines.push(format!("{name:?} {:o} {:?} {sum:?}\n", metadata.mode(), path.read_link().ok()));
        }
        lines.sort();
        lines.concat()
    }
}

#[track_caller]
fn id(reply: &Value) -> String {
    reply["run_id"].as_str().unwrap_or_else(|| panic!("no run in {reply}")).into()
}

#[track_caller]
fn assert_says(reply: &Value, words: &[&str]) {
    let lines = reply["summary"].as_array().unwrap_or_else(|| panic!("no summary in {reply}"));
    assert!(lines.len() <= 3 && !lines.iter().any(|line| line.as_str().unwrap().contains('\n')), "{reply}");
    words.iter().for_each(|word| assert!(reply["summary"].to_string().contains(word), "no {word:?} in {reply}"));
}

#[track_caller]
fn assert_ends(reply: &Value, state: &str, words: &[&str]) {
    assert_has(reply, json!({"state": state, "forced_wait_ms": 0}));
    assert_says(reply, words);
}

#[test]
fn a_director_needs_one_blocking_call_and_its_server_may_die() {
    let repo = Repo::new();
    let options = repo.tasks(&[("a", &format!("{HELD}; echo new > c.txt; echo I added c"))]);
    let mut first = repo.mcp();
    let started = first.call("squad_start", json!({"cwd": repo.project, "query": "Add c", "options": options}));
    assert_has(&started, json!({"next_action": "wait", "has_update": true}));
    assert!(started["forced_wait_ms"].as_u64() > Some(0) && started["wait_reason"].is_string(), "{started}");
    repo.until_held("a");
    drop(first);

    let (mut mcp, run) = (repo.mcp(), id(&started));
    let call = mcp.begin("squad_status", json!({"run_id": run, "options": {"wait": true}}));
    let condition = mcp.block(json!({"targets": [{"kind": "squad", "run_id": run}]}));
    repo.release();
    assert_ends(&mcp.result(call), "done", &["A c.txt", "a said: I added c"]);
    assert_has(&mcp.result(condition), json!({"status": "matched", "ready": [{"run_id": run, "state": "done"}]}));

    let dry = mcp.call("squad_apply", json!({"run_id": run}));
    assert_has(&dry, json!({"applied": false, "would_apply": true, "next_action": "apply"}));
    assert!(!repo.path("c.txt").exists());
    let real = mcp.call("squad_apply", json!({"run_id": run, "options": {"dry_run": false}}));
    assert_has(&real, json!({"applied": true, "state": "done", "next_action": "none"}));
    assert_eq!(repo.read("c.txt"), "new\n");
    assert_has(&repo.squad(&["list"]), json!({"runs": [{"run_id": run, "applied": true, "query": "Add c"}]}));
}

#[test]
fn a_blocking_call_returns_before_the_hosts_limit() {
    let repo = Repo::new();
    let mut mcp = Mcp::start(repo.cli(&["serve", "--call-limit", "1s"]), Handshake::Initialize, json!({}));
    let options = with(repo.tasks(&[("a", HELD)]), json!({"wait": true}));
    let reply = mcp.call("squad_start", json!({"cwd": ".", "query": "Work", "options": options}));
    assert_eq!(reply["next_action"], "wait");
    let cancelled = repo.mcp().call("squad_status", json!({"run_id": id(&reply), "options": {"cancel": true}}));
    assert_ends(&cancelled, "cancelled", &[]);
}

#[test]
fn the_tools_are_small_and_claim_no_more_than_is_true() {
    let tools = Sandbox::new().mcp().tools();
    assert!(json!(tools).to_string().len() < 7600);
    let ours: Vec<_> = tools.iter().filter(|tool| tool["name"].as_str().unwrap().starts_with("squad_")).collect();
    let bytes = json!(ours).to_string().len();
    assert!(ours.len() == 3 && bytes <= 2600, "{bytes}");
    for tool in ours.into_iter().filter(|tool| tool["name"] != "squad_status") {
        assert_has(&tool["annotations"], json!({"readOnlyHint": false, "destructiveHint": null}));
    }
}

#[test]
fn runs_that_start_together_and_are_polled_all_finish() {
    let repo = Repo::new();
    let options = repo.tasks(&[("a", "echo $WAITFOLD_SQUAD > c.txt")]);
    let starts: Vec<_> = (0..8).map(|_| repo.starter("Do the work", options.clone()).spawn()).collect();
    let mut mcp = repo.mcp();
    for run in starts.into_iter().map(|start| id(&start.result())) {
        let mut status = |after: &Value| mcp.call("squad_status", json!({"run_id": run, "options": {"after": after}}));
        let ended =
            until_some("the run has ended", || Some(status(&json!(0))).filter(|reply| reply["forced_wait_ms"] == 0));
        assert_ends(&ended, "done", &[]);
        assert!(repo.read(repo.file_of(&run, "patch.diff")).contains(&format!("+{run}")));
        // Reading changes nothing, and each reader has a cursor of its own.
        assert_eq!(status(&ended["event_id"]), with(ended.clone(), json!({"has_update": false})));
        assert_eq!(status(&json!(0)), ended);
    }
}

#[test]
fn the_server_may_be_anywhere_and_cwd_anywhere_in_the_repository() {
    let repo = Repo::new();
    repo.tasks(&[("single", "echo new > web/c.txt")]);
    let mut mcp = Mcp::start(repo.cli(&["serve"]).cwd(&repo.tmp), Handshake::Initialize, json!({}));
    let start = json!({"cwd": repo.path("web/src"), "query": "Work", "options": {"wait": true}});
    assert_refused(&mcp.call("squad_start", start.clone()), "waitfold allow folder");
    repo.run(&["allow", "folder", "."]).success();
    let reply = mcp.call("squad_start", start);
    assert_ends(&reply, "done", &["A web/c.txt"]);
    assert_eq!(reply["folder"], json!(repo.path(format!("{SHELF}/runs/{}", id(&reply)))));
    let apply = json!({"run_id": id(&reply), "options": {"cwd": repo.path("api"), "dry_run": false}});
    assert_eq!(mcp.call("squad_apply", apply.clone())["applied"], true);
    assert_eq!(repo.git(&["status", "--porcelain"]), "?? web/c.txt\n");
    repo.run(&["allow", "--remove", "folder", "."]).success();
    assert_refused(&mcp.call("squad_apply", apply), "waitfold allow folder");
}

#[test]
fn thirteen_coders_start_while_git_is_locked_and_a_failed_ones_work_outlives_pruning() {
    let repo = Repo::new();
    ["config.lock", "index.lock", "HEAD.lock"].iter().for_each(|lock| _ = repo.write(format!(".git/{lock}"), ""));
    let script = format!("echo work > $WAITFOLD_TASK.txt; {HELD}; [ $WAITFOLD_TASK != t0 ]");
    let names: Vec<_> = (0..13).map(|n| format!("t{n}")).collect();
    let options = repo.tasks(&names.iter().map(|name| (&**name, &*script)).collect::<Vec<_>>());
    let run = repo.start(with(options, json!({"coder": {"parallel": 13}})));
    names.iter().for_each(|name| repo.until_held(name));
    repo.run(&["prune", "--days", "1e-9"]).success();
    assert_eq!(repo.squad(&["status", &run])["state"], "coding");
    repo.release();
    assert_ends(&repo.squad(&["status", "--wait", &run]), "failed", &["1 of 13 tasks failed: t0"]);

    let old = repo.done("echo new > c.txt");
    until("its worktrees are gone", || !repo.workshop(&old).join("trees").exists());
    let age = "touch -t 202001010000 \"$1/lock\" .codex/*/runs/*/*";
    repo.program("sh").args(["-c", age, "sh"]).arg(repo.workshop(&old)).run().success();
    repo.done("echo new > c.txt");
    until("the old run is pruned", || !repo.file_of(&old, "").exists() && !repo.workshop(&old).exists());
    assert!(repo.workshop(&run).join("git").exists());
    assert!(repo.read(repo.file_of(&run, "task-t0.diff")).contains("new file mode"));
}
