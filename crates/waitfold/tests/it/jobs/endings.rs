//! Signals that a job survives, suspension, and what a job leaves behind.

use super::*;

#[cfg(unix)] // needs Unix signals
#[test]
fn a_job_that_ignores_a_signal_was_not_killed() {
    for signal in [SIGHUP, SIGTERM] {
        let sandbox = Sandbox::new();
        let (running, id) = start(&sandbox, "trap '' HUP TERM; trap 'touch go' WINCH; echo up; hold go");
        until_printed(&running, "up");
        // Signals are passed on in order, so the job ends only after the first has reached it.
        running.send(signal);
        running.send(libc::SIGWINCH);
        running.finish().success();
        assert_has(&wait(&sandbox, &id, json!({})), json!({"ready": [{"state": "exited", "note": null}]}));
    }
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_job_that_works_on_after_a_hangup_was_not_killed_but_a_slow_shutdown_was() {
    for (signal, status) in [(SIGHUP, "matched"), (SIGTERM, "failed")] {
        let sandbox = Sandbox::new();
        let (running, id) = start(&sandbox, "trap 'sleep 2.2; exit 0' HUP TERM; echo up; hold never");
        until_printed(&running, "up");
        running.send(signal);
        assert_eq!(wait(&sandbox, &id, json!({}))["status"], status);
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux finds an orphan")]
#[test]
fn a_card_tells_of_what_a_job_left_running() {
    let sandbox = Sandbox::new();
    let id = complete(&sandbox, "hold never > /dev/null 2>&1 &");
    let result = wait(&sandbox, &id, json!({}));
    assert!(
        result["ready"][0]["note"].as_str().is_some_and(|note| note.contains("left processes running")),
        "{result}"
    );
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_card_tells_of_a_suspended_job() {
    let sandbox = Sandbox::new();
    let (_running, id) = start(&sandbox, "kill -STOP $$");
    until("the card tells", || {
        let result = sandbox.look(condition(&id, json!({})));
        result["pending"][0]["note"].as_str().is_some_and(|note| note.contains("suspended"))
    });
    assert_has(&sandbox.run(&["kill", &id]).json(), json!({"state": "killed"}));
}
