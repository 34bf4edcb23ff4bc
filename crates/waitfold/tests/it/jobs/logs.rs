//! A second look at a job's output.

use super::*;

const SCRIPT: &str = r"seq 500; printf '\033[31ma.c:7:2: error\033[0m: no semicolon\n'; seq 500; printf end";

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn logs_picks_lines() {
    let sandbox = Sandbox::new();
    complete(&sandbox, SCRIPT);
    let logs = |flags: &[&str]| sandbox.cli(&["logs", "build"]).args(flags).run().success().stdout;
    assert_eq!(logs(&["--tail", "3"]), "499\n500\nend");
    assert_eq!(logs(&["--grep", "^4.9$", "--tail", "2"]), "489\n499\n");
    assert_eq!(logs(&["--grep", "error: no"]).lines().count(), 1);
    assert!(logs(&["--errors"]).contains("a.c:7:2: error: no semicolon"));
    assert!(sandbox.run(&["logs", "build", "--grep", "("]).exits(2).stdout.contains("--grep"));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn following_starts_at_the_last_lines() {
    let sandbox = Sandbox::new();
    let (running, id) = start(&sandbox, "seq 30; hold go; seq 31 45");
    until_printed(&running, "30");
    let logs = sandbox.cli(&["logs", &id, "--follow", "--tail", "1", "--grep", "[05]$"]).spawn();
    until_printed(&logs, "30");
    sandbox.write("go", "");
    assert_eq!(logs.finish().success().stdout, "30\n35\n40\n45\n");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_model_gets_a_bounded_look() {
    let sandbox = Sandbox::new();
    complete(&sandbox, SCRIPT);
    let mut mcp = sandbox.mcp();
    let mut logs = |fields| mcp.call("logs", with(json!({"job": "build"}), fields));
    assert_has(&logs(json!({"tail": 2})), json!({"state": "exited", "output": "500\nend", "of_lines": 1002}));
    assert_has(&logs(json!({"grep": "error"})), json!({"output": "a.c:7:2: error: no semicolon", "of_lines": 1}));
    assert_eq!(logs(json!({}))["output"].as_str().unwrap().lines().count(), 40);
    assert!(logs(json!({"errors": true}))["output"].to_string().contains("no semicolon"));
    assert_has(&logs(json!({"tail": 201})), json!({"status": "error"}));
}
