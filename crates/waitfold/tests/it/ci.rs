//! The `ci` condition, with the real gh and git. All that gh sends goes to a mock API, through a unix socket.

pub mod github;

use std::time::{Duration, Instant, SystemTime};

use self::github::{Project, job, page, run};
use crate::support::{Reply, Value, assert_has, assert_refused, json, until, until_some, with};

macro_rules! project {
    () => {
        match Project::new() {
            Some(project) => project,
            None => return,
        }
    };
}

fn request(condition: Value) -> Value {
    json!({"targets": [with(json!({"kind": "ci"}), condition)], "interval": "50ms"})
}

/// For a wait that is to pass, with no time spent on checks that may be yet to appear.
fn quick(condition: Value) -> Value {
    request(with(json!({"grace": "100ms"}), condition))
}

#[test]
fn only_the_pinned_commits_own_finished_checks_are_green() {
    let project = project!();
    let (old, new) = (project.commit(), project.commit());
    project.set_checks(&old, &[run(&old, "success")], &[job(&old, 1, "test", "success")]);
    let card = || project.pending_card(request(json!({})));
    assert_has(&card(), json!({"commit": new, "state": "not_pushed"}));

    project.set_checks(&new, &[run(&old, "success")], &[job(&old, 1, "test", "success")]);
    assert_has(&card(), json!({"state": "no_checks"}));
    project.set_checks(&new, &[run(&new, "queued")], &[job(&new, 2, "test", "success")]);
    assert_has(&card(), json!({"state": "running", "note": "1 passed; waiting for CI"}));

    let waiter = project.sandbox.block(quick(json!({})));
    project.commit();
    project.set_checks(&new, &[run(&new, "success")], &[job(&new, 2, "test", "success"), job(&new, 3, "b", "success")]);
    assert_has(&waiter.result(), json!({"status": "matched", "ready": [{"commit": new, "note": "2 passed"}]}));
}

#[test]
fn checks_that_never_appear_fail_after_the_grace() {
    let project = project!();
    let head = project.commit();
    let wait = |more: &[&str]| {
        project.sandbox.cli(&["wait", "--interval", "50ms", "--ci", "HEAD", "--grace", "1ms"]).args(more).run()
    };
    project.set_checks(&head, &[], &[]);
    assert_has(&wait(&[]).exits(1).json(), json!({"failed": [{"state": "no_checks"}]}));

    project.set_checks(&head, &[], &[job(&head, 1, "test (a, b)", "success"), job(&head, 2, "lint", "failure")]);
    wait(&["--checks", "test (a, b)"]).success();
    let note = "absent or skipped: e2e; the commit has lint, test (a, b)";
    let result = wait(&["--checks", "test (a, b)", "--checks", "e2e"]).exits(1).json();
    assert_has(&result, json!({"failed": [{"state": "no_checks", "note": note}]}));
}

#[test]
fn a_continuation_keeps_a_pull_requests_head_and_a_moved_head_supersedes_it() {
    let project = project!();
    let (first, second) = ("a".repeat(40), "b".repeat(40));
    project.set_head(&first);
    project.set_checks(&first, &[run(&first, "queued")], &[]);
    project.set_checks(&second, &[], &[job(&second, 1, "test", "success")]);
    let cancelled = project.interrupt(request(json!({"pr": 7})));
    assert_has(&cancelled, json!({"pending": [{"pr": 7, "id": first}]}));

    project.set_head(&second);
    let resumed = project.sandbox.wait(cancelled["continue_wait"].clone());
    assert_has(&resumed, json!({"status": "failed", "failed": [{"state": "superseded", "id": first}]}));
}

#[test]
fn a_wait_that_was_killed_keeps_the_commit_that_github_named() {
    let (first, second) = ("a".repeat(40), "b".repeat(40));
    for (condition, state) in [(json!({"pr": 7}), "superseded"), (json!({"commit": "topic"}), "failed")] {
        let project = project!();
        let move_to = |id: &str| {
            project.set_head(id);
            project.set_json("/commits/topic", json!({"sha": id}));
        };
        move_to(&first);
        project.set_checks(&first, &[run(&first, "queued")], &[]);
        project.set_checks(&second, &[], &[job(&second, 1, "test", "success")]);
        let waiter = project.sandbox.block(request(condition));
        let id = until_some("it is stored", || {
            Some(project.sandbox.run(&["waits"]).json()["waits"][0]["id"].as_str()?.to_owned())
        });
        until("the commit is recorded", || project.sandbox.run(&["events"]).stdout.contains(&first));
        waiter.send(libc::SIGKILL);

        move_to(&second);
        project.set_checks(&first, &[run(&first, "failure")], &[]);
        assert_has(&project.sandbox.wait(json!({"resume": id})), json!({"failed": [{"state": state}]}));
    }
}

#[test]
fn a_head_that_lags_behind_a_push_is_not_judged() {
    for push in [&["--allow-empty"][..], &["--allow-empty", "--amend"]] {
        let project = project!();
        let track = |id: &str| project.sandbox.git(&["update-ref", "refs/remotes/origin/topic", id]);
        let old = project.commit();
        track(&old);
        project.sandbox.git(&[&["commit", "-m", "pushed"], push].concat());
        let new = project.sandbox.git(&["rev-parse", "HEAD"]).trim().to_owned();
        track(&new);
        project.set_head(&old);
        [&old, &new].into_iter().for_each(|id| project.set_checks(id, &[], &[job(id, 1, "test", "success")]));
        let lagging = json!({"pending": [{"state": "not_pushed", "id": new}]});
        let first = project.interrupt(request(json!({"pr": 7})));
        assert_has(&first, lagging.clone());
        let elsewhere = with(first["continue_wait"].clone(), json!({"cwd": project.sandbox.tmp}));
        assert_has(&project.interrupt(elsewhere), lagging);

        project.set_head(&new);
        assert_has(&project.sandbox.wait(request(json!({"pr": 7}))), json!({"ready": [{"id": new}]}));
    }
}

#[test]
fn a_red_result_names_the_job_and_the_step_with_its_digest() {
    let project = project!();
    let head = project.commit();
    let jobs = [job(&head, 4, "lint", "cancelled"), job(&head, 5, "test", "failure")];
    project.set_checks(&head, &[run(&head, "failure")], &jobs);
    project.set_json("/actions/runs/1", run(&head, "failure"));
    project.set("/actions/runs/1/jobs?per_page=100&page=1", page("jobs", &jobs, 2));
    project.set_json("/actions/jobs/5", json!({"steps": [{"name": "cargo test", "conclusion": "failure"}]}));
    project.set("/actions/jobs/5/logs", Reply::redirect("http://localhost/repos/o/app/blob"));
    let lines = ["\x1b[31mleft != right\x1b[0m", "##[error]exit code 101", "Post job cleanup."];
    project.set("/blob", Reply::new(200, lines.map(|line| format!("2026-01-01T00:00:00.1234567Z {line}\n")).concat()));
    for flags in [["--ci", "HEAD"], ["--ci-run", "1"]] {
        let card = json!({
            "result": {"job": "test", "step": "cargo test"},
            "stdout": "left != right\n##[error]exit code 101",
            "note": "failed: lint, test",
        });
        assert_has(&project.sandbox.cli(&["wait"]).args(flags).run().exits(1).json(), json!({"failed": [card]}));
    }
}

#[test]
fn every_page_of_checks_and_of_statuses_counts() {
    let project = project!();
    let head = project.commit();
    let status = |id: u64, state| json!({"id": id, "context": format!("n{id}"), "state": state});
    for (list, field, good, bad) in [
        ("check-runs", "check_runs", job(&head, 1, "n1", "success"), job(&head, 2, "n2", "failure")),
        ("status", "statuses", status(1, "success"), status(2, "error")),
    ] {
        project.set_checks(&head, &[], &[]);
        let path = |number: u8| format!("/commits/{head}/{list}?per_page=100&page={number}");
        project.set(&path(1), page(field, &[good], 2).header("Link", "<http://localhost/2>; rel=\"next\""));
        project.set(&path(2), page(field, &[bad], 2));
        assert_has(&project.sandbox.wait(request(json!({}))), json!({"failed": [{"result": {"job": "n2"}}]}));
    }
}

#[test]
fn ten_waits_share_one_stream_and_one_pause_and_outlast_an_outage() {
    let project = project!();
    let head = project.commit();
    let interval = Duration::from_millis(300);
    project.set_checks(&head, &[run(&head, "queued")], &[]);
    let waiters: Vec<_> =
        (0..10).map(|_| project.sandbox.block(with(quick(json!({})), json!({"interval": "300ms"})))).collect();
    // A look that was under way while a wait began is of no use to that wait.
    project.until_looks(3);
    let (since, before) = (Instant::now(), project.looks());
    project.until_looks(4);
    assert!(interval * (project.looks() - before - 2) as u32 <= since.elapsed());

    let limit = Reply::new(403, r#"{"message": "secondary rate limit"}"#).header("Retry-After", "2");
    let next = project.interpose([Reply::new(502, "Bad Gateway"), limit]);
    until("the pause is over", || project.times().len() > next + 2);
    let times = project.times();
    assert!(times[next + 2] - times[next + 1] >= Duration::from_secs(2));

    project.set_checks(&head, &[run(&head, "success")], &[job(&head, 1, "test", "success")]);
    waiters.into_iter().for_each(|waiter| assert_has(&waiter.result(), json!({"status": "matched"})));
}

#[test]
fn trouble_shows_on_the_pending_card_and_a_pause_binds_other_waits() {
    let project = project!();
    project.commit();
    project.interpose(vec![Reply::new(502, "Bad Gateway"); 1000]);
    assert_has(&project.pending_card(request(json!({}))), json!({"error": "github.com answered 502"}));

    let reset = (jiff::Timestamp::now().as_second() + 1800).to_string();
    let spent = Reply::new(403, "{}").header("X-RateLimit-Remaining", "0").header("X-RateLimit-Reset", &reset);
    project.interpose(vec![spent; 1000]);
    let assert_limited =
        |condition| project.sandbox.assert_timeout_shows(request(condition), "rate limited by github.com");
    assert_limited(json!({}));
    let asked = project.times().len();
    assert_limited(json!({"pr": 7}));
    assert_eq!(project.times().len(), asked);
}

#[test]
fn an_answer_from_before_the_wait_is_not_believed_and_no_store_is_needed() {
    let project = project!();
    let head = project.commit();
    let wait = || project.sandbox.cli(&["wait", "--ci", "HEAD", "--checks", "test"]);
    let stale = project.sandbox.write(project.sandbox.db.with_added_extension("d").join("ci/stale"), "");
    std::fs::File::open(&stale).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    project.set_checks(&head, &[], &[job(&head, 1, "test", "success")]);
    wait().run().success();
    assert!(!stale.exists());

    project.set_checks(&head, &[], &[job(&head, 2, "test", "failure")]);
    wait().run().exits(1);
    wait().env("WAITFOLD_DB", project.sandbox.write("file", "").join("db")).run().exits(1);
}

#[test]
fn what_cannot_work_is_an_error_at_once() {
    let project = project!();
    project.commit();
    let waiter = |condition| project.sandbox.waiter(request(condition));
    for (condition, cause) in [
        (json!({"repo": "o/absent"}), "github.com/o/absent does not exist"),
        (json!({"pr": 8}), "pr: 8 does not exist"),
        (json!({"run": 8}), "run: 8 does not exist"),
        (json!({"run": 8, "pr": 7}), "cannot go with"),
        (json!({"commit": "HEAD~9"}), "commit: names no commit"),
        (json!({"repo": "o/../x"}), "must be owner/name"),
    ] {
        assert_refused(&waiter(condition).run().json(), cause);
    }
    assert_refused(&waiter(json!({})).env("GH_TOKEN", "").run().json(), "gh auth login");
    assert_refused(&waiter(json!({})).env("PATH", &project.sandbox.tmp).run().json(), "needs gh");
    assert_refused(&waiter(json!({})).cwd(&project.sandbox.tmp).run().json(), "repo: is required");
    project.interpose([Reply::new(401, r#"{"message": "Bad credentials"}"#)]);
    assert_refused(&waiter(json!({})).run().json(), "Bad credentials");
}

#[test]
fn a_branch_that_is_not_here_is_resolved_by_github() {
    let project = project!();
    let id = "c".repeat(40);
    project.set_json("/commits/fix%2Fa%231", json!({"sha": id}));
    project.set_checks(&id, &[], &[job(&id, 1, "test", "success")]);
    assert_has(&project.sandbox.wait(quick(json!({"commit": "fix/a#1"}))), json!({"ready": [{"id": id}]}));
}

#[test]
fn over_mcp_only_the_remotes_that_the_server_began_with_need_no_permission() {
    let project = project!();
    let (sandbox, head) = (&project.sandbox, project.commit());
    project.set_checks(&head, &[], &[job(&head, 1, "test", "success")]);
    sandbox.git(&["remote", "add", "mirror", "https://forge.test/o/app"]);
    let mut mcp = sandbox.mcp();
    assert_has(&mcp.wait(quick(json!({}))), json!({"status": "matched"}));

    let asked = project.times().len();
    sandbox.git(&["remote", "add", "upstream", "https://github.com/o/other"]);
    for (condition, repo) in [
        (json!({}), "github.com/o/other"),
        (json!({"repo": "o/other"}), "github.com/o/other"),
        (json!({"repo": "forge.test/o/app"}), "forge.test/o/app"),
    ] {
        assert_refused(&mcp.wait(request(condition)), &format!("waitfold allow repo {repo}"));
    }
    assert_eq!(project.times().len(), asked);
    sandbox.run(&["allow", "repo", "o/other"]).success();
    assert_refused(&mcp.wait(request(json!({}))), "github.com/o/other does not exist");
}

#[test]
fn a_missing_object_does_not_make_git_run_the_repositorys_program() {
    let project = project!();
    let (sandbox, absent) = (&project.sandbox, "d".repeat(40));
    let marker = sandbox.path("ran");
    let program = sandbox.script("program", &format!("touch {}", marker.display()));
    sandbox.git(&["update-ref", "refs/remotes/origin/topic", &project.commit()]);
    for (key, value) in [("url", "."), ("promisor", "true"), ("uploadpack", program.to_str().unwrap())] {
        sandbox.git(&["config", &format!("remote.lazy.{key}"), value]);
    }
    project.set_head(&absent);
    project.set_checks(&absent, &[], &[job(&absent, 1, "test", "success")]);
    assert_has(&sandbox.wait(request(json!({"pr": 7}))), json!({"status": "matched"}));
    assert!(!marker.exists());

    sandbox.program("git").args(["cat-file", "-e", &absent]).run();
    assert!(marker.exists(), "plain git would have run it");
}

#[test]
fn old_green_does_not_pass_for_a_new_tag_even_in_a_continuation() {
    let project = project!();
    let head = project.commit();
    project.sandbox.git(&["tag", "v1"]);
    let green = [job(&head, 1, "test", "success")];
    project.set_checks(&head, &[run(&head, "success")], &green);
    let pending = json!({"pending": [{"note": "1 passed; waiting for any run that v1 starts"}]});
    let first = project.interrupt(request(json!({"commit": "v1", "checks": ["test"]})));
    assert_has(&first, pending.clone());
    let second = project.interrupt(first["continue_wait"].clone());
    assert_has(&second, pending);

    let release = with(run(&head, "success"), json!({"id": 2, "head_branch": "v1", "check_suite_id": 10}));
    project.set_checks(&head, &[run(&head, "success"), release], &green);
    assert_has(&project.sandbox.wait(second["continue_wait"].clone()), json!({"status": "matched"}));
}

#[test]
fn a_pull_request_that_is_new_in_conflict_or_closed_is_not_green() {
    let project = project!();
    let head = project.commit();
    project.set_checks(&head, &[], &[job(&head, 1, "label", "success")]);
    for more in [json!({"updated_at": jiff::Timestamp::now()}), json!({"mergeable": null})] {
        project.set_pull(&head, more);
        assert_has(&project.pending_card(request(json!({"pr": 7}))), json!({"state": "running"}));
    }
    for (more, result) in [
        (json!({"mergeable": false}), json!({"failed": [{"state": "conflict"}]})),
        (json!({"state": "closed"}), json!({"failed": [{"state": "closed"}]})),
        (json!({"state": "closed", "merged": true, "mergeable": null}), json!({"status": "matched"})),
    ] {
        project.set_pull(&head, more);
        assert_has(&project.sandbox.wait(request(json!({"pr": 7}))), result);
    }
}

#[test]
fn required_checks_must_report_on_the_head_or_the_test_merge() {
    let project = project!();
    let head = project.commit();
    let merge = "e".repeat(40);
    project.set_pull(&head, json!({"merge_commit_sha": merge}));
    project.set_checks(&head, &[], &[job(&head, 1, "lint", "success")]);
    let rules = "/rules/branches/main?per_page=100&page=1";
    project
        .set_json(rules, json!([{"type": "deletion"}, {"parameters": {"required_status_checks": [{"context": "a"}]}}]));
    project.set_json("/branches/main", json!({"protection": {"required_status_checks": {"contexts": ["b", "lint"]}}}));
    let wait = || project.sandbox.wait(quick(json!({"pr": 7})));
    assert_has(&wait(), json!({"failed": [{"state": "no_checks", "note": "required, but not reported: a, b"}]}));

    project.set(rules, Reply::new(403, r#"{"message": "Upgrade to GitHub Pro"}"#));
    let status = json!({"id": 1, "context": "b", "state": "success"});
    project.set(&format!("/commits/{merge}/status?per_page=100&page=1"), page("statuses", &[status], 1));
    assert_has(&wait(), json!({"ready": [{"note": "2 passed"}]}));
}

#[test]
fn a_scheduled_run_counts_only_by_name_or_id() {
    let project = project!();
    let head = project.commit();
    let nightly = [with(run(&head, "success"), json!({"event": "schedule"}))];
    let jobs = [job(&head, 1, "stale", "success")];
    project.set_checks(&head, &nightly, &jobs);
    project.set_json("/actions/runs/1", nightly[0].clone());
    project.set("/actions/runs/1/jobs?per_page=100&page=1", page("jobs", &jobs, 1));
    assert_has(&project.sandbox.wait(quick(json!({}))), json!({"failed": [{"state": "no_checks"}]}));
    for condition in [json!({"checks": ["stale"]}), json!({"run": 1})] {
        assert_has(&project.sandbox.wait(quick(condition)), json!({"status": "matched"}));
    }
}

#[test]
fn a_step_waits_for_the_other_jobs_of_its_run_but_not_for_its_own() {
    let project = project!();
    let head = project.commit();
    let set_sibling = |word| {
        let jobs =
            [with(job(&head, 1, "Merge it", "queued"), json!({"runner_name": "r1"})), job(&head, 2, "test", word)];
        project.set_checks(&head, &[run(&head, "queued")], &jobs);
        project.set_json("/actions/runs/1", run(&head, "queued"));
        project.set("/actions/runs/1/jobs?per_page=100&page=1", page("jobs", &jobs, 2));
    };
    let wait_on = |runner| {
        project.sandbox.waiter(quick(json!({}))).env("GITHUB_RUN_ID", "1").env("RUNNER_NAME", runner).run().json()
    };
    set_sibling("queued");
    assert_refused(&wait_on("r2"), "checks: is required");
    set_sibling("failure");
    assert_has(&wait_on("r1"), json!({"failed": [{"note": "failed: test"}]}));
    set_sibling("success");
    assert_has(&wait_on("r1"), json!({"ready": [{"note": "1 passed"}]}));
}

#[test]
fn looks_without_news_cost_no_quota_even_in_another_wait() {
    let project = project!();
    let head = project.commit();
    project.set_checks(&head, &[run(&head, "queued")], &[]);
    for _ in 0..2 {
        assert_has(&project.pending_card(request(json!({}))), json!({"state": "running", "error": null}));
        assert_eq!(project.quota_used(), 3);
    }
    project.set_checks(&head, &[run(&head, "failure")], &[]);
    assert_has(&project.sandbox.wait(request(json!({}))), json!({"status": "failed"}));
    assert_eq!(project.quota_used(), 4);
}

#[test]
fn a_gh_that_is_kept_from_github_and_a_narrow_token_are_errors_with_advice() {
    let project = project!();
    let sandbox = &project.sandbox;
    let head = project.commit();
    for (said, advice) in [("x509: OSStatus -26276", "x509"), ("socket: operation not permitted", "the MCP tool")] {
        let gh = sandbox.script(sandbox.home.join("bin/gh"), &format!("echo '{said}' >&2; exit 1"));
        let path = format!("{}:/usr/bin:/bin", gh.parent().unwrap().display());
        assert_refused(&sandbox.waiter(request(json!({}))).env("PATH", path).run().json(), advice);
    }
    let forbidden = Reply::new(403, r#"{"message": "Resource not accessible by personal access token"}"#);
    project.set(&format!("/commits/{head}/check-runs?per_page=100&page=1"), forbidden);
    assert_refused(&sandbox.wait(request(json!({}))), "wait for a run by its id");
}

#[test]
fn the_repository_that_gh_was_told_to_use_is_asked() {
    let project = project!();
    let head = project.commit();
    project.set_checks(&head, &[], &[job(&head, 1, "test", "success")]);
    project.sandbox.git(&["remote", "set-url", "origin", "git@github.com:me/app.git"]);
    project.sandbox.git(&["config", "remote.origin.gh-resolved", "o/app"]);
    assert_has(&project.sandbox.wait(quick(json!({}))), json!({"status": "matched"}));
}

#[test]
fn head_is_that_of_the_callers_folder_and_another_checkout_needs_permission() {
    let project = project!();
    let sandbox = &project.sandbox;
    let red = project.commit();
    let worktree = sandbox.home.join("worktree");
    let clone = sandbox.home.join("clone");
    let clone_path = clone.to_str().unwrap();
    sandbox.git(&["worktree", "add", "--detach", worktree.to_str().unwrap()]);
    sandbox.git(&["clone", ".", clone_path]);
    sandbox.git(&["-C", clone_path, "remote", "set-url", "origin", "git@github.com:o/app.git"]);
    let green = project.commit();
    project.set_checks(&red, &[], &[job(&red, 1, "test", "failure")]);
    project.set_checks(&green, &[], &[job(&green, 2, "test", "success")]);
    let in_folder = |cwd, condition| with(quick(condition), json!({"cwd": cwd}));
    let failed = || json!({"failed": [{"commit": red}]});
    assert_has(&sandbox.wait(in_folder(&clone, json!({}))), failed());

    let mut mcp = sandbox.mcp();
    assert_has(&mcp.wait(quick(json!({}))), json!({"ready": [{"commit": green}]}));
    assert_has(&mcp.wait(in_folder(&worktree, json!({}))), failed());
    for condition in [json!({}), json!({"repo": "o/app"})] {
        assert_refused(&mcp.wait(in_folder(&clone, condition)), "waitfold allow folder");
    }
    sandbox.run(&["allow", "folder", clone_path]).success();
    assert_has(&mcp.wait(in_folder(&clone, json!({}))), failed());
}

#[test]
fn a_skipped_job_is_no_pass_whatever_passed_around_it() {
    let project = project!();
    let head = project.commit();
    let later = with(run(&head, "success"), json!({"id": 2, "name": "test", "check_suite_id": 10}));
    let in_later = |id, name, word| with(job(&head, id, name, word), json!({"check_suite": {"id": 10}}));
    let jobs = [in_later(2, "changes", "success"), in_later(3, "test", "skipped"), job(&head, 1, "test", "failure")];
    project.set_checks(&head, &[run(&head, "failure"), later.clone()], &jobs);
    assert_has(&project.sandbox.wait(quick(json!({}))), json!({"failed": [{"note": "failed: test"}]}));
    project.set_checks(&head, &[later], &jobs[..2]);
    assert_has(&project.sandbox.wait(quick(json!({"checks": ["test"]}))), json!({"failed": [{"state": "no_checks"}]}));
}

#[test]
fn a_labeller_does_not_pass_a_draft_and_is_named_otherwise() {
    let project = project!();
    let head = project.commit();
    let labeller = with(run(&head, "success"), json!({"event": "pull_request_target"}));
    project.set_checks(&head, &[labeller], &[job(&head, 1, "label", "success")]);
    project.set_pull(&head, json!({"draft": true}));
    assert_has(&project.sandbox.wait(quick(json!({"pr": 7}))), json!({"failed": [{"state": "no_checks"}]}));
    project.set_head(&head);
    project.sandbox.git(&["checkout", "-b", "topic"]);
    project.commit();
    let note = "1 passed, but no workflow of the commit's own: label; \
                the local branch has commits that the pull request lacks";
    assert_has(&project.sandbox.wait(quick(json!({"pr": 7}))), json!({"failed": [{"state": "not_pushed"}]}));
    assert_has(&project.sandbox.wait(quick(json!({"pr": 7, "commit": head}))), json!({"ready": [{"note": note}]}));
    project.sandbox.git(&["checkout", "main"]);
    assert_has(&project.sandbox.wait(quick(json!({"pr": 7}))), json!({"ready": [{"note": note}]}));
}

#[test]
fn a_branch_that_has_moved_on_github_is_not_judged_by_its_old_commit() {
    let project = project!();
    let (older, head, newer) = (project.commit(), project.commit(), project.commit());
    project.sandbox.git(&["reset", "--hard", &head]);
    project.set_checks(&head, &[run(&head, "success")], &[job(&head, 1, "test", "success")]);
    for (on_github, status) in [(newer, "failed"), ("d".repeat(40), "failed"), (head, "matched"), (older, "matched")] {
        project.set_json("/commits/main", json!({"sha": on_github}));
        assert_eq!(project.sandbox.wait(quick(json!({"commit": "main"})))["status"], status);
    }
}

#[test]
fn green_is_held_for_the_commits_workflows_its_tags_and_a_run_just_asked_for() {
    let project = project!();
    project.sandbox.write(".github/workflows/ci.yml", "on:\n  push:\n    branches: [main]\n");
    project.sandbox.git(&["add", "."]);
    let head = project.commit();
    let assert_awaits = |condition, what: &str| {
        assert_eq!(project.pending_card(request(condition))["note"], format!("1 passed; waiting for {what}"));
    };
    let green = [with(job(&head, 1, "test", "success"), json!({"completed_at": "2020-01-01T00:00:00Z"}))];
    project.set_checks(&head, &[], &green);
    assert_awaits(json!({}), "any run of the commit's own workflows");
    project.set_checks(&head, &[run(&head, "success")], &green);
    assert_awaits(json!({"checks": ["test"]}), "one more look, in case more checks follow");
    project.sandbox.git(&["tag", "-m", "release", "v1"]);
    assert_awaits(json!({}), "one more look, in case more checks follow");
    project.set_json("/commits/v1", json!({"sha": head}));
    assert_awaits(json!({}), "any run that v1 starts");
}

#[test]
fn side_checks_do_not_pass_a_commit_whose_own_workflows_never_ran() {
    let project = project!();
    let labeller_alone = |id: &str| {
        let labeller = with(run(id, "success"), json!({"event": "pull_request_target"}));
        let agreement = with(job(id, 2, "cla", "success"), json!({"check_suite": {"id": 3}}));
        project.set_checks(id, &[labeller], &[job(id, 1, "label", "success"), agreement]);
        project.set_head(id);
        project.sandbox.wait(quick(json!({"pr": 7})))
    };
    let no_checks = || json!({"failed": [{"state": "no_checks"}]});
    for (triggers, result) in [
        ("on: pull_request_target\n", json!({"status": "matched"})),
        ("on:\n  push:\n    tags: [v1]\n  # pull_request:\n", json!({"status": "matched"})),
        ("on: push\r\n", no_checks()),
        ("'on': [pull_request, fork]\n", no_checks()),
        ("on:\r\n  - pull_request\r\n", no_checks()),
        ("on:\n  pull_request:\n", no_checks()),
    ] {
        project.sandbox.write(".github/workflows/ci.yml", triggers);
        project.sandbox.git(&["add", "."]);
        assert_has(&labeller_alone(&project.commit()), result);
    }
    assert_has(&labeller_alone(&"a".repeat(40)), no_checks());
    assert_has(&project.sandbox.wait(quick(json!({"pr": 7, "checks": ["cla"]}))), json!({"status": "matched"}));
}

#[test]
fn a_named_check_waits_for_each_workflow_that_defines_it() {
    let project = project!();
    project.sandbox.write(".github/workflows/a.yml", "jobs:\n  test:\n    needs: build\n");
    project.sandbox.write(".github/workflows/b.yml", "jobs:\r\n  unit:\r\n    name: 'test'\r\n");
    project.sandbox.write(".github/workflows/c.yml", "jobs:\n  lint:\n    steps:\n      - name: test\n");
    project.sandbox.git(&["add", "."]);
    let head = project.commit();
    let set_unfinished = |file: &str| {
        let path = format!(".github/workflows/{file}.yml");
        let other = with(run(&head, "queued"), json!({"id": 2, "workflow_id": 2, "check_suite_id": 10, "path": path}));
        project.set_checks(&head, &[run(&head, "success"), other], &[job(&head, 1, "test", "success")]);
    };
    for file in ["a", "b"] {
        set_unfinished(file);
        assert_eq!(project.pending_card(request(json!({"checks": ["test"]})))["note"], "1 passed; waiting for run 2");
    }
    set_unfinished("c");
    assert_has(&project.sandbox.wait(quick(json!({"checks": ["test"]}))), json!({"status": "matched"}));
}

#[test]
fn head_needs_a_folder_after_a_push_from_another_worktree() {
    let project = project!();
    let sandbox = &project.sandbox;
    let head = project.commit();
    project.set_checks(&head, &[], &[job(&head, 1, "test", "success")]);
    sandbox.git(&["worktree", "add", "-b", "fix", "fix"]);
    sandbox.git(&["-C", "fix", "commit", "--allow-empty", "-m", "fix"]);
    sandbox.hook("codex", json!({"hook_event_name": "SessionStart", "source": "startup"}));
    let mut mcp = sandbox.mcp();
    assert_has(&mcp.wait_in_session(quick(json!({}))), json!({"status": "matched"}));

    let remote = sandbox.home.join("remote.git");
    sandbox.git(&["init", "--bare", remote.to_str().unwrap()]);
    sandbox.git(&["remote", "add", "fork", remote.to_str().unwrap()]);
    sandbox.git(&["-C", "fix", "push", "fork", "fix"]);
    assert_refused(&mcp.wait_in_session(quick(json!({}))), "the last push was from");
    let in_folder = with(quick(json!({})), json!({"cwd": "."}));
    assert_has(&mcp.wait_in_session(in_folder), json!({"status": "matched"}));
}
