//! Output that cannot be written is an error, and `--output` never keeps an earlier result.

use crate::support::*;

/// A full disk, a closed stdout, and one that is open only for reading.
pub const UNWRITABLE: &[&str] = match cfg!(target_os = "linux") {
    // Only Linux has `/dev/full`.
    true => &[">/dev/full", ">&-", "1</dev/null"],
    false => &[">&-", "1</dev/null"],
};

impl Sandbox {
    /// `waitfold LINE` in a shell, so that the line can redirect.
    pub fn shell(&self, line: &str) -> Run {
        self.program("sh").args(["-c", &format!("exec \"$0\" {line}"), BINARY])
    }
}

fn saved(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read("saved.json")).unwrap()
}

fn save_a_match(sandbox: &Sandbox) {
    sandbox.shell("wait --file . --output saved.json").run().success();
    assert_eq!(saved(sandbox)["status"], "matched");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn every_command_fails_if_stdout_cannot_be_written() {
    let sandbox = Sandbox::new();
    sandbox.shell("run --name job printf unended").run().success();
    sandbox.shell("room join").run().success();
    let lines = [
        "wait --file .",
        "--text jobs",
        "waits",
        "signal go",
        "events",
        "logs job",
        "room state",
        "schema request",
        "completions bash",
        "--help",
        "--version",
    ];
    for line in lines {
        for redirection in UNWRITABLE {
            let failed = sandbox.shell(&format!("{line} {redirection}")).run().exits(2);
            assert!(failed.stderr.starts_with("waitfold: cannot write to stdout: "), "{line}: {}", failed.stderr);
            assert_eq!(failed.stderr.lines().count(), 1, "{line}: {}", failed.stderr);
        }
        for redirection in [">/dev/null", "1<>/dev/null"] {
            assert_eq!(sandbox.shell(&format!("{line} {redirection}")).run().success().stderr, "");
        }
    }
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_exit_code() {
    let sandbox = Sandbox::new();
    sandbox.program("mkfifo").arg("pipe").run().success();
    for (flags, code) in [("--file .", 0), ("--file absent --deadline 2001-01-01T00:00:00Z", 124)] {
        // Descriptor 3 is the pipe's only reader, and is closed again before waitfold starts.
        let ended = sandbox.shell(&format!("wait {flags} 3<>pipe >pipe 3<&-")).run().exits(code);
        assert_eq!(ended.stderr, "");
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs /dev/full")]
#[test]
fn the_server_ends_with_an_error_if_it_cannot_reply() {
    let failed = Sandbox::new().shell("serve >/dev/full").stdin("not JSON\n").run().exits(2);
    assert!(failed.stderr.contains("cannot write to stdout"), "{}", failed.stderr);
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_refusal_or_a_usage_error_replaces_the_saved_result() {
    let sandbox = Sandbox::new();
    for line in [
        "wait --command no-such-program --output saved.json",
        "wait --request absent.json --output saved.json",
        "wait --no-such-flag --output saved.json",
        "--no-such-flag wait --output=saved.json",
        "wait --provider nobody --file . --output saved.json",
    ] {
        save_a_match(&sandbox);
        let refused = sandbox.shell(line).run().exits(2).json();
        assert_eq!(saved(&sandbox), refused, "{line}");
    }
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_killed_wait_leaves_no_earlier_result() {
    let sandbox = Sandbox::new();
    save_a_match(&sandbox);
    let wait = sandbox.cli(&["wait", "--file", "absent", "--output", "saved.json"]).spawn().blocked();
    wait.send(SIGKILL);
    wait.finish();
    assert_eq!(saved(&sandbox)["status"], "pending");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn the_request_is_not_overwritten_by_its_result() {
    let sandbox = Sandbox::new();
    sandbox.write("request.json", "{}");
    assert_refused(&sandbox.shell("wait --request request.json --output ./request.json").run().json(), "--output");
    assert_eq!(sandbox.read("request.json"), "{}");
}
