use proptest::prelude::*;
use serde_json::{Value, json};

use super::api::{Job, Reply, Snapshot};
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
    serde_json::from_value(json!({"commit": "new", "runs": runs, "checks": checks, "statuses": statuses})).unwrap()
}

/// The state at the second of two equal looks.
fn state(names: &[&str], runs: &[Value], checks: &[Value]) -> String {
    let spec = Ci { checks: names.iter().map(|name| name.to_string()).collect(), ..Ci::default() };
    let mut judge = Judge::default();
    let snapshot = snapshot(runs, checks, &[]);
    let [_, second] = [2, 3].map(|time| judge.judge(&spec, &snapshot, at(time)));
    second.unwrap_or_else(|red| red.observation(Default::default())).state_name().into()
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
fn fresh_green_is_seen_twice_and_absence_fails_after_the_grace() {
    let readiness = |judge: &mut Judge, snapshot: &Snapshot, millis| {
        judge.judge(&Ci::default(), snapshot, at(millis)).ok().unwrap().readiness
    };
    let green = snapshot(&[], &[], &[json!({"id": 1, "context": "cla", "state": "success", "updated_at": at(0)})]);
    assert_eq!(readiness(&mut Judge::default(), &green, 1000), Readiness::Pending);
    assert_eq!(readiness(&mut Judge::default(), &green, 60_000), Readiness::Ready);

    let mut judge = Judge::default();
    let empty = snapshot(&[], &[], &[]);
    let mut earlier_call = Judge::default();
    readiness(&mut earlier_call, &empty, 0);
    assert_eq!(readiness(&mut Judge::resuming(earlier_call.absent_since()), &empty, 120_000), Readiness::Failed);
    let seen = [0, 119_999, 120_000].map(|millis| readiness(&mut judge, &empty, millis));
    assert_eq!(seen, [Readiness::Pending, Readiness::Pending, Readiness::Failed]);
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
}
