//! How a run is named, shown and followed.

use super::*;

#[test]
fn an_id_can_be_short_and_defaults_to_the_run_that_began_last() {
    let repo = Repo::new();
    assert_refused(&repo.squad(&["status"]), "there is no run in");
    let first = repo.done("echo > c.txt");
    let second = repo.done("echo > d.txt");
    for handle in [&first[..10], &first[3..10], &first[3..].to_uppercase()] {
        assert_eq!(id(&repo.squad(&["status", handle])), first);
        assert_eq!(id(&repo.mcp().call("squad_status", json!({"run_id": handle}))), first);
    }
    assert_has(&repo.squad(&["apply", "--write", &first[3..10]]), json!({"run_id": first, "applied": true}));
    assert_eq!(id(&repo.squad(&["status"])), second);
    assert_refused(&repo.squad(&["apply", "--write", ""]), "is not a run's id");
    assert_refused(&repo.cli(&["squad", "status"]).cwd(&repo.tmp).run().json(), "is needed outside a checkout");
    assert_refused(&repo.squad(&["revise", &second]), "say what to change");
}

#[test]
fn no_default_acts_on_another_sessions_run() {
    let repo = Repo::new();
    let options = repo.tasks(&[("a", &format!("{HELD}; echo > c.txt"))]);
    let theirs = id(&repo.starter("Their work", options).env("CODEX_THREAD_ID", "theirs").run().json());
    let squad = |session, args: &[&str]| repo.cli(&["squad"]).args(args).env("CODEX_THREAD_ID", session).run().json();
    for args in [&["cancel"][..], &["apply", "--write"], &["status", "--wait"], &["revise", "Do more"], &["verify"]] {
        assert_refused(&squad("ours", args), &format!("began the latest run, {theirs}"));
    }
    assert_refused(&repo.mcp().call("squad_status", json!({"options": {"cancel": true}})), &theirs);
    assert_refused(&repo.mcp().call("squad_apply", json!({})), &theirs);
    assert_has(&squad("ours", &["status"]), json!({"run_id": theirs, "next_action": "wait"}));
    assert_has(&squad("theirs", &["cancel"]), json!({"run_id": theirs, "state": "cancelled"}));

    repo.release();
    let mut mcp = repo.mcp();
    let options = with(repo.tasks(&[("a", "echo > c.txt")]), json!({"wait": true}));
    let ours = id(&mcp.call("squad_start", json!({"cwd": ".", "query": "Work", "options": options})));
    assert_has(&mcp.call("squad_apply", json!({})), json!({"run_id": ours, "would_apply": true}));
}

#[test]
fn diff_prints_the_best_patch_that_a_run_has() {
    let repo = Repo::new();
    let run = repo.done(r"printf '\033[2J\377\r\n' > c.txt");
    repo.program("sh").args(["-c", "\"$0\" squad diff > ../printed", BINARY]).run().success();
    let saved = std::fs::read(repo.file_of(&run, "patch.diff")).unwrap();
    assert_eq!(std::fs::read(repo.path("../printed")).unwrap(), saved);
    let mut terminal = Terminal::open(repo.cli(&["squad", "diff"]));
    terminal.shows(r"+\u{1b}[2J");
    assert!(terminal.child.wait().unwrap().success() && !terminal.screen.contains(&0x1b));

    let tasks = |second| repo.tasks(&[("a", "echo one > c.txt"), ("b", second)]);
    for (options, names) in [
        (with(tasks("echo two > d.txt"), json!({"verify": ["false"]})), "unverified.diff"),
        (json!({"tasks": [{"name": "a"}, {"name": "b", "deny": ["d.txt"]}]}), "task-a.diff, task-b.diff"),
    ] {
        let run = id(&repo.finish(options));
        let diff = repo.run(&["squad", "diff"]).success();
        assert!(diff.stdout.contains("+one") && diff.stdout.contains("+two"), "{}", diff.stdout);
        assert!(diff.stderr.contains(&format!("{names} of {run} (failed)")), "{}", diff.stderr);
    }
    assert_eq!(repo.run(&["squad", "diff", "ss-aaaaaaaaaaaa"]).exits(2).stdout, "");
}

#[test]
fn a_squads_jobs_are_listed_in_its_checkout_and_are_not_the_users() {
    let repo = Repo::new();
    let run = repo.start(repo.tasks(&[("a", &format!("{HELD}; echo > c.txt"))]));
    repo.until_held("a");
    assert_has(&repo.run(&["jobs"]).json(), json!({"jobs": [{"name": format!("{run}-a"), "state": "running"}]}));
    assert_eq!(repo.cli(&["jobs"]).cwd(&repo.tmp).run().json()["jobs"], json!([]));
    repo.run(&["kill", "--all"]);
    repo.release();
    assert_ends(&repo.squad(&["status", "--wait"]), "done", &[]);
}

#[test]
fn a_wait_shows_the_review_window_and_each_later_state() {
    let repo = Repo::new();
    let options = with(repo.tasks(&[("a", HELD)]), json!({"review_window": "1h"}));
    let start = repo.starter("Work", options).arg("--wait").spawn();
    let shows = ["review: Planned", "Coders start in 3600s", "plan.md", "waitfold squad cancel ss-"];
    until("the plan is shown", || shows.iter().all(|words| start.stderr().contains(words)));
    repo.run(&["squad", "cancel"]).success();
    assert_eq!(start.result()["state"], "cancelled");

    let verify = json!({"verify": ["sh", "-c", r#"while [ ! -e "$HOME/verified" ]; do sleep 0.02; done"#]});
    let start = repo.starter("Work", with(repo.tasks(&[("a", &format!("{HELD}; echo > c.txt"))]), verify));
    let start = start.arg("--wait").spawn();
    until("the coding is shown", || start.stderr().contains("coding: "));
    repo.release();
    until("the verifying is shown", || start.stderr().contains("verifying: "));
    repo.write("../home/verified", "");
    assert_eq!(start.result()["state"], "done");
}

#[test]
fn each_front_end_names_the_next_steps_in_its_own_words() {
    let repo = Repo::new();
    let run = id(&repo.finish(with(repo.tasks(&[("a", "echo > c.txt")]), json!({"verify": ["false"]}))));
    let typed = repo.run(&["--text", "squad", "status"]).exits(1).stdout;
    for command in ["revise ID", "verify ID", "diff ID", "apply ID --write --unverified"] {
        assert!(typed.contains(&format!("waitfold squad {}", command.replace("ID", &run))), "{typed}");
    }
    let called = repo.mcp().call("squad_status", json!({"run_id": run}))["next_steps"].to_string();
    for words in ["squad_start with revise", "verify_only", ".diff", "squad_apply with dry_run false, unverified"] {
        assert!(called.contains(words), "{called}");
    }
    assert!(!typed.contains("squad_") && !called.contains("waitfold"));
}

#[test]
fn revise_and_verify_each_give_a_new_run_from_the_latest() {
    let repo = Repo::new();
    let options = with(repo.tasks(&[("a", "echo wrong > c.txt")]), json!({"verify": ["grep", "right", "c.txt"]}));
    let failed = id(&repo.finish(options));
    let verified = repo.run(&["squad", "verify", "--setup", "touch made.log", "--verify", "ls c.txt made.log"]);
    assert!(verified.stderr.contains(&format!("from the work of {failed}")), "{}", verified.stderr);
    assert_ends(&verified.json(), "done", &["It passes ls"]);

    repo.tasks(&[("a", "perl -pi -e s/wrong/right/ c.txt")]);
    let revised = repo.squad(&["revise", &failed[3..9], "--wait", "Make it right"]);
    assert_ends(&revised, "done", &["It passes grep"]);
    repo.tasks(&[("a", "echo more >> c.txt")]);
    assert_ends(&repo.squad(&["revise", "--wait", "Add more"]), "done", &[]);
    assert_eq!(repo.squad(&["apply", "--write"])["applied"], true);
    assert_eq!(repo.read("c.txt"), "right\nmore\n");

    repo.run(&["allow", "verify", "grep", "right", "c.txt"]).success();
    let options = json!({"revise": &failed[..9], "verify_only": true, "wait": true});
    let again = repo.mcp().call("squad_start", json!({"cwd": ".", "query": "", "options": options}));
    assert!(id(&again) != failed && again["forced_wait_ms"] == 0, "{again}");
}
