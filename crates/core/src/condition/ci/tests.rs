use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::api::{Job, Reply, Snapshot};
use super::expected::{Expected, Reference, Step};
use super::judge::Judge;
use super::repo::{self, GITHUB, Repo};
use super::{Ci, is_revision};
use crate::observation::Readiness;
use crate::testing::{at, seeded};

/// `word` is a conclusion, or `queued`.
fn item(id: u64, name: &str, word: &str, more: Value) -> Value {
    let (status, conclusion) = if word == "queued" { (word, None) } else { ("completed", Some(word)) };
    let mut item = json!({"id": id, "name": name, "head_sha": "new", "status": status, "conclusion": conclusion});
    item.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    item
}

/// Its suite has the same id.
fn run(id: u64, workflow: u64, word: &str) -> Value {
    let more = json!({"workflow_id": workflow, "event": "push", "check_suite_id": id, "run_started_at": at(0)});
    item(id, "CI", word, more)
}

fn job(id: u64, suite: u64, name: &str, word: &str) -> Value {
    item(id, name, word, json!({"check_suite": {"id": suite}, "started_at": at(1), "completed_at": at(1)}))
}

fn changed(mut item: Value, field: &str, value: impl serde::Serialize) -> Value {
    item[field] = json!(value);
    item
}

fn snapshot(runs: &[Value], checks: &[Value], statuses: &[Value]) -> Snapshot {
    serde_json::from_value(
        json!({"commit": "new", "taken_at": at(0), "runs": runs, "checks": checks, "statuses": statuses}),
    )
    .unwrap()
}

/// The state after a look at that time. The judge is saved and read back, as it is between two calls.
fn look(judge: &mut Judge, spec: &Ci, expected: &Expected, snapshot: &Snapshot, millis: i64) -> (Readiness, String) {
    let snapshot = Snapshot { taken_at: at(millis), ..snapshot.clone() };
    let judged = judge.judge(spec, expected, &snapshot, Duration::from_secs(10));
    *judge = serde_json::from_value(json!(judge)).unwrap();
    let observation = judged.unwrap_or_else(|red| red.observation(Default::default()));
    (observation.readiness.clone(), observation.state_name().into())
}

/// The state at the second of two equal looks.
fn state_with(expected: &Expected, names: &[&str], runs: &[Value], checks: &[Value]) -> String {
    let spec = Ci { checks: names.iter().map(|name| name.to_string()).collect(), ..Ci::default() };
    let mut judge = Judge::default();
    let [_, second] = [0, 10_000].map(|time| look(&mut judge, &spec, expected, &snapshot(runs, checks, &[]), time));
    second.1
}

fn state(names: &[&str], runs: &[Value], checks: &[Value]) -> String {
    state_with(&Expected::default(), names, runs, checks)
}

/// The first second at which a look gives a verdict, and the verdict.
fn verdict(expected: &Expected, runs: &[Value], checks: &[Value]) -> Option<(i64, Readiness)> {
    let mut judge = Judge::default();
    let snapshot = snapshot(runs, checks, &[]);
    let looks = (0..200).map(|second| (second, look(&mut judge, &Ci::default(), expected, &snapshot, second * 1000).0));
    looks.into_iter().find(|(_, readiness)| *readiness != Readiness::Pending)
}

#[test]
fn green_needs_a_pass_on_this_commit_and_every_workflow_finished() {
    let passed = || job(1, 1, "test", "success");
    assert_eq!(state(&[], &[], &[]), "no_checks");
    assert_eq!(state(&[], &[], &[changed(passed(), "head_sha", "old")]), "no_checks");
    assert_eq!(state(&[], &[run(1, 1, "success")], &[job(1, 1, "test", "skipped")]), "no_checks");
    assert_eq!(state(&[], &[run(1, 1, "queued")], &[passed()]), "running");
    assert_eq!(state(&[], &[run(2, 2, "action_required")], &[passed()]), "running");
    assert_eq!(state(&[], &[run(2, 2, "startup_failure")], &[passed()]), "failed");
    assert_eq!(state(&[], &[run(1, 1, "success")], &[passed(), job(2, 1, "deploy", "skipped")]), "passed");
}

#[test]
fn only_a_rerun_replaces_a_failure() {
    let red = || job(1, 1, "test", "failure");
    let failed = || run(1, 1, "failure");
    let green = || job(2, 2, "test", "success");
    assert_eq!(state(&[], &[run(1, 1, "success")], &[job(2, 1, "test", "success"), red()]), "passed");
    assert_eq!(state(&[], &[failed(), run(2, 1, "success")], &[red(), green()]), "passed");
    assert_eq!(state(&[], &[changed(run(1, 1, "queued"), "run_started_at", at(2))], &[red()]), "running");

    assert_eq!(state(&[], &[failed(), run(2, 2, "success")], &[red(), green()]), "failed", "another workflow");
    assert_eq!(state(&[], &[failed(), run(2, 1, "skipped")], &[red()]), "failed", "a skipped run");
    let twins = [changed(red(), "completed_at", at(2)), job(2, 1, "test", "success")];
    assert_eq!(state(&["test"], &[failed()], &twins), "failed", "two jobs of one name");
}

#[test]
fn a_later_run_mends_only_the_jobs_that_it_runs() {
    let after = |first, later: Value, word| {
        let jobs = [job(1, 1, "test", first), job(2, 2, "changes", "success"), later];
        state(&[], &[run(1, 1, first), run(2, 1, word)], &jobs)
    };
    for first in ["failure", "cancelled"] {
        assert_eq!(after(first, job(3, 2, "test", "skipped"), "success"), "failed");
        assert_eq!(after(first, job(3, 2, "test", "success"), "success"), "passed");
        assert_eq!(after(first, job(3, 2, "build", "queued"), "queued"), "running");
    }
    assert_eq!(after("failure", job(3, 2, "other", "success"), "success"), "failed");
    assert_eq!(after("cancelled", job(3, 2, "test (linux)", "success"), "success"), "passed");
}

#[test]
fn named_checks_must_pass_and_no_others_count() {
    let jobs = [job(1, 1, "test", "success"), job(2, 1, "lint", "failure"), job(3, 1, "docs", "skipped")];
    for (names, workflow, expected) in [
        (&["test"][..], "queued", "passed"),
        (&["test", "lint"], "queued", "failed"),
        (&["test", "deploy"], "queued", "running"),
        (&["test", "deploy"], "failure", "no_checks"),
        (&["test", "docs"], "failure", "no_checks"),
        (&["CI"], "failure", "failed"),
    ] {
        assert_eq!(state(names, &[run(1, 1, workflow)], &jobs), expected, "{names:?}");
    }
    let runs = |workflow| [run(1, 1, "failure"), changed(run(2, workflow, "queued"), "event", "pull_request")];
    assert_eq!(state(&["test"], &runs(1), &jobs), "running", "the same workflow is yet to run it again");
    assert_eq!(state(&["test"], &runs(2), &jobs), "passed");
}

#[test]
fn green_must_last_and_absence_fails_after_the_grace() {
    let nothing = Expected::default();
    assert_eq!(verdict(&nothing, &[], &[job(1, 1, "test", "success")]), Some((10, Readiness::Ready)));
    assert_eq!(verdict(&nothing, &[], &[]), Some((120, Readiness::Failed)));
}

#[test]
fn green_waits_for_the_runs_of_a_new_tag_branch_or_pull_request() {
    let seconds =
        |expected: Expected, runs: &[Value]| Some(verdict(&expected, runs, &[job(1, 1, "test", "success")])?.0);
    let named = |name| Expected { reference: Reference::from_full_name(name), ..Expected::default() };
    let pushed = [changed(run(1, 1, "success"), "head_branch", "fix/a")];
    assert_eq!(seconds(named("refs/remotes/origin/fix/a"), &pushed), Some(10));
    assert_eq!(seconds(named("refs/heads/main"), &pushed), Some(120));
    assert_eq!(seconds(named("refs/heads/main"), &[]), Some(10));
    assert_eq!(seconds(named("refs/tags/v1"), &[]), Some(120));

    let pull = |mergeable: Option<bool>, updated| {
        let head = json!({"sha": "new", "ref": "fix/a"});
        let pull =
            json!({"state": "open", "head": head, "base": head, "mergeable": mergeable, "updated_at": at(updated)});
        Expected { pull: serde_json::from_value(pull).unwrap(), ..Expected::default() }
    };
    let opened = [changed(run(1, 1, "success"), "event", "pull_request")];
    assert_eq!(seconds(pull(Some(true), -20_000), &pushed), Some(100));
    assert_eq!(seconds(pull(Some(true), -20_000), &opened), Some(10));
    assert_eq!(seconds(pull(Some(true), 90_000), &opened), Some(30));
    assert_eq!(seconds(pull(None, -20_000), &opened), None);
}

#[test]
fn runs_that_the_commit_did_not_start_prove_nothing() {
    let other = |event, word| changed(run(2, 2, word), "event", event);
    let jobs = |word| [job(1, 1, "test", "success"), job(2, 2, "bot", word)];
    for event in ["schedule", "dynamic", "issue_comment", "workflow_run"] {
        let alone = |names| state(names, &[other(event, "success")], &jobs("success")[1..]);
        assert_eq!([alone(&[]), alone(&["bot"])], ["no_checks", "passed"], "{event}");
    }
    let beside = |other| state(&[], &[run(1, 1, "success"), other], &jobs("failure"));
    assert_eq!(beside(other("dynamic", "failure")), "passed");
    assert_eq!(beside(other("workflow_run", "failure")), "failed");
    assert_eq!(beside(changed(other("dynamic", "failure"), "path", "dynamic/github-code-scanning/codeql")), "failed");
}

#[test]
fn a_required_check_must_report_but_may_be_skipped() {
    let expected = Expected { required: vec!["e2e".into()], ..Expected::default() };
    let beside = |other| state_with(&expected, &[], &[], &[job(1, 1, "test", "success"), other]);
    assert_eq!(beside(job(2, 1, "lint", "success")), "no_checks");
    assert_eq!(beside(job(2, 1, "e2e", "skipped")), "passed");
}

#[test]
fn a_step_finds_its_job_or_gives_up() {
    let jobs = [changed(job(1, 1, "Merge it", "queued"), "runner_name", "r1"), job(2, 1, "test", "queued")];
    let jobs = snapshot(&[], &jobs, &[]).checks;
    let step = |key: &str, runner: &str| Step { run: 1, job_key: Some(key.into()), runner: Some(runner.into()) };
    assert_eq!(step("merge", "r1").job_among(&jobs), Some(1));
    assert_eq!(step("test", "r2").job_among(&jobs), Some(2));
    assert_eq!(step("merge", "r2").job_among(&jobs), None);
    assert_eq!(step("merge", "r2").job_among(&jobs[..1]), Some(1));
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn distinct_jobs_are_green_only_if_one_passed_and_the_rest_passed_or_were_skipped(
        words in prop::collection::vec(
            prop::sample::select(&["success", "success", "skipped", "queued", "failure", "cancelled", "new_word"][..]),
            0..5,
        )
    ) {
        let jobs: Vec<_> = (1..).zip(&words).map(|(id, word)| job(id, 1, &id.to_string(), word)).collect();
        let is_green = words.contains(&"success") && words.iter().all(|word| ["success", "skipped"].contains(word));
        prop_assert_eq!(state(&[], &[], &jobs) == "passed", is_green);
    }
}

#[test]
fn a_rate_limit_says_how_long_to_pause() {
    let reset = format!("X-Ratelimit-Reset: {}", at(90_000).as_second());
    for (status, headers, body, seconds) in [
        (403, "Retry-After: 2".into(), "", Some(2)),
        (429, "Retry-After: 999999".into(), "", Some(3600)),
        (403, format!("X-Ratelimit-Remaining: 0\r\n{reset}"), "", Some(90)),
        (403, format!("X-Ratelimit-Remaining: 9\r\n{reset}"), r#"{"message": "secondary rate limit"}"#, Some(60)),
        (403, format!("X-Ratelimit-Remaining: 9\r\n{reset}"), r#"{"message": "Forbidden"}"#, None),
    ] {
        let reply = Reply::parse(format!("HTTP/2.0 {status} No\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
        assert_eq!(reply.pause(at(0)).map(|pause| pause.as_secs()), seconds, "{headers}");
    }
}

#[test]
fn a_log_is_cut_at_the_error_of_the_step_that_failed() {
    let steps = json!({"steps": [{"name": "Test", "conclusion": "failure", "completed_at": "2026-01-01T00:00:02Z"}]});
    let log = "\u{feff}2026-01-01T00:00:01.1Z \x1b[31mboom\x1b[0m\r\n2026-01-01T00:00:02.5Z ##[error]exit 1\r\n\
               2026-01-01T00:00:02.6Z Post job cleanup.\r\n2026-01-01T00:00:04.0Z ##[error]no artifact\r\n";
    let explanation = serde_json::from_value::<Job>(steps).unwrap().explain(log.as_bytes());
    assert_eq!((explanation.step.as_deref(), explanation.lines.as_str()), (Some("Test"), "boom\n##[error]exit 1"));
}

#[test]
fn nothing_but_a_name_reaches_a_path_or_an_argument() {
    for text in ["O/App", "github.com/o/app/", "git@github.com:o/app.git", "https://me:pw@github.com/o/app.git"] {
        assert_eq!(Repo::parse(text, GITHUB).unwrap().to_string(), "github.com/o/app", "{text}");
    }
    for text in ["app", "o/..", "../o/app", "o/app?x", "o/{repo}", "-h/o/app", "h/o/app/issues", "o/"] {
        assert_eq!(Repo::parse(text, GITHUB), None, "{text}");
    }
    assert!(["HEAD~2", "fix/a#1", "v1.0"].into_iter().all(is_revision));
    assert!(!["", "--all", "a..b", ".", ":file", "a b", "^a"].into_iter().any(is_revision));
}

#[test]
fn remotes_are_read_as_git_reads_them_and_ordered_as_gh_does() {
    let config = "[remote \"origin\"]\r\n\tURL = \"git@github.com:me/app\" ; mine\r\n# url = h:x/y\r\n\
                  [submodule \"s\"]\r\nurl = h:s/s\r\n[remote \"local\"]\r\nurl = some/folder\r\n\
                  [Remote \"upstream\"] url=ssh://git@ssh.github.com:443/o/app.git\r\n";
    let repos = |config: &str| repo::remotes(config).iter().map(|remote| remote.repo.to_string()).collect::<Vec<_>>();
    assert_eq!(repos(config), ["github.com/o/app", "github.com/me/app"]);
    assert_eq!(repos(&format!("{config}[remote \"origin\"]\ngh-resolved = base"))[0], "github.com/me/app");
    assert_eq!(repos(&format!("{config}[remote \"origin\"]\ngh-resolved = Parent/app"))[0], "github.com/parent/app");
}
