//! What is refused before a run starts, and what the coders are told.

use super::*;

#[test]
fn what_cannot_work_is_refused_before_anything_starts() {
    let repo = Repo::new();
    let refused = |run: Run, cause| assert_refused(&run.run().exits(2).json(), cause);
    refused(repo.starter(" \n", json!({})), "QUERY: must say");
    refused(repo.starter("x", json!({})).args(["--cwd", "nowhere"]), "is not a folder");
    refused(repo.starter("x", json!({})).cwd(&repo.tmp), "not in a git repository");
    for (options, cause) in [
        (json!({"taks": []}), "did you mean tasks?"),
        (json!({"coder": {"timeout": "soon"}}), "options.coder.timeout: is not a duration"),
        (json!({"tasks": [{"name": "../x"}]}), "options.tasks[0].name"),
        (json!({"tasks": [{"name": "a"}, {"name": "A"}]}), "options.tasks[1].name"),
        (json!({"tasks": [{"scope": ["../x"]}]}), "options.tasks[0].scope"),
        (json!({"verify": "npm test"}), "a word of its own"),
        (json!({"api_contract": "x".repeat(5000)}), "limit of 4 KiB"),
    ] {
        refused(repo.starter("x", options), cause);
    }
    for verb in ["status", "apply", "cancel"] {
        refused(repo.cli(&["squad", verb, "../../elsewhere"]), "run_id: is not a run's id");
        refused(repo.cli(&["squad", verb, "ss-aaaaaaaaaaaa"]), "there is no run");
    }
    repo.script("tools.log/check", "");
    refused(repo.starter("x", json!({"verify": ["tools.log/check"]})), "no worktree has it");
    repo.script("../old/git", "echo git version 2.9.5.windows.40");
    refused(repo.starter("x", json!({})).env("PATH", repo.root.join("old")), "need git 2.38 or later");
    repo.write(CONFIG, "");
    repo.link("../bin/git", "/usr/bin/git");
    let start = repo.starter("x", json!({"coder": {"program": "codex"}}));
    refused(start.env("PATH", repo.root.join("bin")), "there is no program codex");
    assert!(!repo.path(".codex").exists());

    repo.write(format!("{SHELF}/config.json"), "{\"execution\":\n {\"sandbox\": \"read-only\",}}");
    refused(repo.starter("x", json!({})), "config.json is not valid JSON: trailing comma at line 2");
    assert_eq!(repo.squad(&["list"]), json!({"runs": []}));
}

#[test]
fn a_request_across_two_projects_gives_each_coder_all_that_it_is_pointed_at() {
    let repo = Repo::new();
    repo.write("skipped.log/package.json", "");
    repo.write(
        format!("{SHELF}/config.json"),
        "\u{feff}{\"read_limits\": {\"max_files\": 2},\r\n\"retention_days\": 3}",
    );
    repo.tasks(&[("primary", "cp .git/evidence.json ~; echo > web/c"), ("secondary", "echo > api/c")]);
    let options = json!({"wait": true, "api_contract": "GET /things", "retention_days": 4});
    let reply = repo.starter("Have the page call the api", options).cwd(repo.path("web/src")).run().json();
    assert_ends(&reply, "done", &["A api/c, A web/c"]);
    for (task, scope) in [("primary", "- web/**"), ("secondary", "- api/**")] {
        let prompt = repo.prompt(task);
        assert!([scope, "GET /things", "call the api"].iter().all(|part| prompt.contains(part)), "{prompt}");
        assert_eq!(prompt, repo.read(repo.file_of(&id(&reply), &format!("requirements-{task}.md"))));
    }
    let json = |path: &str| serde_json::from_str::<Value>(&repo.read(path)).unwrap();
    let files = json!([{"snippet": "The read-me's words.\n", "truncated": false}, {"path": "web/package.json"}]);
    assert_has(&json("../home/evidence.json"), json!({"scan": "heavy", "files": files}));
    assert_eq!(json(&format!("{SHELF}/kb/repo_profile.json"))["project_roots"], json!(["api", "web"]));
    let effective = json!({"retention_days": 4, "read_limits": {"max_files": 2}, "coder": {"timeout": "3600s"}});
    assert_has(&json(&format!("{SHELF}/contract.json"))["config"]["effective"], effective);
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
}

#[test]
fn the_directors_report_reaches_one_run_and_its_gist_the_next() {
    let repo = Repo::new();
    let inbox = format!("{SHELF}/kb/inbox/director_report.md");
    let options = with(repo.tasks(&[("a", "")]), json!({"kb": {"archive_keep": 2}}));
    repo.write(&inbox, "x".repeat(30_000));
    assert_refused(&repo.finish(options.clone()), "director_report.md is over the limit of 20 KiB");
    assert_eq!(repo.read(&inbox).len(), 30_000);
    for n in 0..3 {
        repo.write(&inbox, format!("Finding {n}\n```\ncode {n}\n```"));
        assert_ends(&repo.finish(options.clone()), "no_changes", &[]);
        assert!(repo.prompt("a").contains(&format!("code {n}")) && !repo.path(&inbox).exists());
    }
    assert_eq!(repo.path(format!("{SHELF}/kb/archive")).read_dir().unwrap().count(), 2);
    repo.finish(with(options.clone(), json!({"report": "Said in the call"})));
    let prompt = repo.prompt("a");
    assert!(prompt.contains("Said in the call") && prompt.contains("Finding 2") && !prompt.contains("code 2"));
    repo.write(inbox.replace(".md", ".json"), "{\"cut\": ");
    assert_refused(&repo.finish(options), "director_report.json is not valid JSON");
}

#[test]
fn a_setting_with_no_effect_is_reported() {
    let repo = Repo::new();
    let options = repo.tasks(&[("a", "")]);
    assert_has(&repo.finish(options.clone()), json!({"state": "no_changes", "ignored_settings": null}));
    repo.write(format!("{SHELF}/config.json"), r#"{"planner": {"model": "large"}}"#);
    let reply = repo.finish(with(options, json!({"coder": {"model": "small"}})));
    assert_has(&reply, json!({"state": "no_changes", "ignored_settings": ["planner", "coder.model"]}));
}
