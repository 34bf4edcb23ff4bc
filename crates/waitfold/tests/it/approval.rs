//! `setup --approve`, and the offer of it on a terminal.

#[cfg(unix)] // needs a pseudo-terminal
use std::io::Write;

use crate::support::*;

const SETTINGS: &str = ".claude/settings.json";
const OWN: &str = r#"{"permissions": {"allow": ["mcp__waitfold__signal"]}}"#;

fn allowed(sandbox: &Sandbox) -> Value {
    sandbox.config(SETTINGS)["permissions"]["allow"].clone()
}

#[test]
fn approval_is_given_only_on_request_and_stays_until_it_is_undone() {
    for undo in ["--remove", "--approve=false"] {
        let sandbox = Sandbox::new();
        sandbox.write(sandbox.home.join(SETTINGS), OWN);
        sandbox.setup(&["claude"]);
        assert_eq!(allowed(&sandbox), json!(["mcp__waitfold__signal"]));
        sandbox.setup(&["claude", "--approve"]);
        assert_eq!(sandbox.setup(&["claude"])["status"], "unchanged");
        let all = ["signal", "wait_for", "list_agents"].map(|tool| format!("mcp__waitfold__{tool}"));
        assert_eq!(allowed(&sandbox), json!(all));
        sandbox.setup(&["claude", undo]);
        assert_eq!(allowed(&sandbox), json!(["mcp__waitfold__signal"]));
    }
}

#[cfg(unix)] // needs a pseudo-terminal
#[test]
fn a_person_is_asked_until_the_answer_is_yes() {
    let sandbox = Sandbox::new();
    for (answer, is_approved) in [(Some("\n"), false), (Some("y\n"), true), (None, true)] {
        let mut terminal = Terminal::open(sandbox.cli(&["setup", "claude"]));
        if let Some(answer) = answer {
            terminal.shows("without asking?");
            terminal.keys.write_all(answer.as_bytes()).unwrap();
        }
        terminal.shows("next: claude");
        assert!(terminal.child.wait().unwrap().success());
        assert_eq!(allowed(&sandbox).is_array(), is_approved);
    }
}
