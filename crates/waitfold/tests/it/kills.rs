//! `setup` and `allow` when they are killed, and the means to stop any command at an exact system call.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

pub const RENAME: &str = "?rename,?renameat,renameat2";
pub const UNLINK: &str = "?unlink,unlinkat";
const SECRET: &str = r#"{"mcpServers": {"other": {"env": {"KEY": "hunter2"}}}}"#;

/// `waitfold ARGS`, whose `nth` use of one of `calls` meets with `fault`, such as `signal=KILL` or `error=ENOSPC`.
pub fn with_fault(sandbox: &Sandbox, calls: &str, fault: &str, nth: usize, args: &[&str]) -> Finished {
    let inject = format!("--inject={calls}:{fault}:when={nth}");
    sandbox.program("strace").args(["-o", "/dev/null", &inject, BINARY]).args(args).run()
}

/// Whether the command got as far as that call, and was killed just before it.
pub fn is_killed_at(sandbox: &Sandbox, calls: &str, nth: usize, args: &[&str]) -> bool {
    let ended = with_fault(sandbox, calls, "signal=KILL", nth, args);
    let is_killed = ended.signal == Some(9);
    if !is_killed {
        ended.success();
    }
    is_killed
}

fn holders_of(sandbox: &Sandbox, text: &str) -> usize {
    sandbox.program("grep").args(["-rlF", text]).arg(&sandbox.root).run().stdout.lines().count()
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs strace")]
#[test]
fn no_copy_of_a_config_outlives_a_killed_setup_or_removal() {
    for (calls, args) in
        [(RENAME, ["setup", "claude"]), (RENAME, ["setup", "--remove"]), (UNLINK, ["setup", "--remove"])]
    {
        for nth in 1.. {
            let sandbox = Sandbox::new();
            let config = sandbox.write("../home/.claude.json", SECRET);
            std::fs::set_permissions(&config, PermissionsExt::from_mode(0o640)).unwrap();
            if args[1] == "--remove" {
                sandbox.setup(&["claude", "--max-wait", "1h"]);
                sandbox.setup(&["claude", "--max-wait", "2h"]);
            }
            if !is_killed_at(&sandbox, calls, nth, &args) {
                assert!(nth > 1, "{args:?} never calls {calls}");
                break;
            }
            sandbox.setup(&["--remove"]);
            assert_eq!(holders_of(&sandbox, "hunter2"), 1, "{args:?} at {calls} {nth}");
            assert_eq!(sandbox.read(&config), SECRET);
            assert!(!sandbox.home.join(".claude/skills/waitfold/SKILL.md").exists(), "{args:?} at {calls} {nth}");
            assert_eq!(config.metadata().unwrap().permissions().mode() & 0o777, 0o640);
        }
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs strace")]
#[test]
fn no_copy_of_our_own_config_outlives_a_killed_allow() {
    for next in [&["allow", "host", "kept.invalid"][..], &["setup", "codex"]] {
        let sandbox = Sandbox::new();
        sandbox.run(&["allow", "host", "kept.invalid"]).success();
        assert!(is_killed_at(&sandbox, RENAME, 1, &["allow", "host", "other.invalid"]));
        assert_eq!(holders_of(&sandbox, "kept.invalid"), 2);
        sandbox.run(next).success();
        assert_eq!(holders_of(&sandbox, "kept.invalid"), 1);
        assert_eq!(holders_of(&sandbox, "other.invalid"), 0);
    }
}
