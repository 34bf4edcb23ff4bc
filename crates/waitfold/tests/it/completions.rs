//! The completion scripts offer job names.

use crate::support::*;

fn with_jobs() -> Sandbox {
    let sandbox = Sandbox::new().with_waitfold_on_path();
    for name in ["build", "test", "two $(touch ran) words"] {
        sandbox.run(&["run", "--name", name, "--", "true"]).success();
    }
    sandbox
}

#[test]
fn job_names_are_offered_only_where_a_job_is_meant() {
    let sandbox = with_jobs();
    let offered = |line: &str| sandbox.cli(&["complete-job", "--", "waitfold"]).args(line.split(' ')).run();
    for line in ["logs", "--json logs --follow", "kill --grace 5s", "kill build", "wait --file f --job", "wait --job ="]
    {
        assert_eq!(offered(line).success().stdout, "build\ntest\ntwo $(touch ran) words\n", "{line}");
    }
    for line in ["--json", "wait", "wait --job build", "wait --file", "kill --grace", "run -- logs"] {
        assert_eq!(offered(line).exits(1).stdout, "", "{line}");
    }
    assert_eq!(offered("--db other/db logs").success().stdout, "");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn bash_completes_and_quotes_a_job_name() {
    let sandbox = with_jobs();
    let script = r#"
        eval "$(waitfold completions bash)"
        offer() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _waitfold "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}"; }
        offer waitfold wait --job b
        offer waitfold kill tw
        offer waitfold logs --fol
    "#;
    let shown = sandbox.program("bash").args(["-c", script]).run().success().stdout;
    assert_eq!(shown, "build\ntwo\\ \\$\\(touch\\ ran\\)\\ words\n--follow\n");
    assert!(!sandbox.path("ran").exists());
}
