//! A job's log, and what its card quotes.

use super::*;

/// Defines `flood`, which prints 20 MB. The second one has the log cut.
const FLOOD: &str = "flood() { yes $(printf %0999d 0) | head -n 20000; }; ";

fn start_quietly(sandbox: &Sandbox, script: &str) -> String {
    let started = sandbox.run(&["run", "--detach", "sh", "-c", &format!("{PRELUDE}{FLOOD}{script}")]).json();
    started["id"].as_str().unwrap().into()
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_long_log_keeps_head_and_tail_and_those_who_follow_it_miss_nothing() {
    let sandbox = Sandbox::new();
    let id = start_quietly(&sandbox, "echo head; hold go; flood; echo middle; flood; echo tail");
    let follower = sandbox.cli(&["logs", "-f", &id]).spawn();
    until_printed(&follower, "head");
    let waiter = sandbox.block(json!({"targets": [
        condition(&id, json!({"text": "middle"})),
        condition(&id, json!({"text": "tail", "fail_text": "waitfold"})),
    ]}));
    sandbox.write("go", "");
    assert_has(&waiter.result(), json!({"status": "matched", "ready": [{"line": "middle"}, {"line": "tail"}]}));
    let flood = format!("{:0999}\n", 0).repeat(20_000);
    assert!(follower.finish().success().stdout == format!("head\n{flood}middle\n{flood}tail\n"));

    let log = sandbox.run(&["logs", &id]).stdout;
    assert!(log.starts_with("head\n") && log.ends_with("tail\n") && log.contains("waitfold cut"));
    assert!(log.len() < 32 << 20 && log == sandbox.read(folder(&sandbox).join(format!("{id}.log"))));

    // A wait that comes late cannot rule out what was cut.
    let late = wait(&sandbox, &id, json!({"fail_text": "middle"}));
    assert!(late["failed"][0]["note"].as_str().unwrap().contains("could not be searched"), "{late}");
    assert_has(&wait(&sandbox, &id, json!({"text": "tail"})), json!({"status": "matched"}));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_line_is_not_delivered_again_after_a_cut() {
    let sandbox = Sandbox::new();
    let id = start_quietly(&sandbox, "echo warning 1; hold go; flood; flood; echo warning 2; touch cut; hold never");
    let never = json!({"kind": "signal", "key": "never"});
    let first = sandbox.wait(json!({"targets": [never], "wake_on": [condition(&id, json!({"text": "warning"}))]}));
    assert_has(&first, json!({"triggered": [{"line": "warning 1"}]}));
    sandbox.write("go", "");
    until("the log is cut", || sandbox.path("cut").exists());
    assert_has(&sandbox.wait(first["continue_wait"].clone()), json!({"triggered": [{"line": "warning 2"}]}));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn the_rest_of_a_line_is_no_line_of_its_own_after_a_cut_or_in_a_continuation() {
    let sandbox = Sandbox::new();
    let cut = start_quietly(&sandbox, "yes 1$(printf %0999d 0) | head -n 40000");
    assert_has(&wait(&sandbox, &cut, json!({})), json!({"status": "matched"}));
    assert_has(&wait(&sandbox, &cut, json!({"regex": "^0"})), json!({"status": "failed"}));

    let id = start_quietly(&sandbox, "printf 'step 1, '; hold go; echo step 2; echo step 3; hold never");
    let never = json!({"kind": "signal", "key": "never"});
    let first = sandbox.wait(json!({"targets": [never], "wake_on": [condition(&id, json!({"regex": "^step"}))]}));
    sandbox.write("go", "");
    assert_has(&sandbox.wait(first["continue_wait"].clone()), json!({"triggered": [{"line": "step 3"}]}));
}

#[test]
fn a_link_among_the_logs_leads_nowhere() {
    if is_skipped_under_wine("Wine's CreateSymbolicLinkW is a stub") {
        return;
    }
    let sandbox = Sandbox::new();
    let secret = sandbox.write(sandbox.root.join("secret"), "password hunter2\n");
    let (_running, id) = start(&sandbox, "hold never");
    let (log, mut mcp) = (folder(&sandbox).join(format!("{id}.log")), sandbox.mcp());
    for is_hard in [false, true] {
        std::fs::remove_file(&log).unwrap();
        if is_hard {
            std::fs::hard_link(&secret, &log).unwrap()
        } else {
            sandbox.link(&log, &secret)
        }
        let as_file = json!({"kind": "file", "path": log, "text": "password"});
        for target in [condition(&id, json!({})), condition(&id, json!({"text": "password"})), as_file] {
            let result = mcp.wait(json!({"targets": [target], "timeout": ONE_LOOK}));
            assert!(result["status"] != "matched" && !result.to_string().contains("hunter2"), "{is_hard} {result}");
        }
        assert!(!sandbox.run(&["logs", &id]).exits(2).stdout.contains("hunter2"));
    }
}

#[test]
fn the_card_of_a_failed_cargo_build_names_the_first_error_and_its_place() {
    if is_skipped_under_wine("needs cargo for Windows") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("Cargo.toml", "[package]\nname = \"broken\"\nedition = \"2021\"\n[workspace]\n");
    let mistakes: String = (0..9).map(|n| format!("    let _: u8 = \"mistake {n}\";\n")).collect();
    sandbox.write("src/main.rs", format!("fn main() {{\n{mistakes}}}\n"));
    let cargo = std::path::Path::new(env!("CARGO"));
    let run = sandbox.cli(&["run"]).arg(cargo).args(["build", "--offline", "--color=always"]);
    run.env("RUSTC", cargo.with_file_name("rustc")).run().exits(101);
    let result = sandbox.run(&["wait", "--job", "cargo"]).exits(1).json();
    let output = result["failed"][0]["output"].as_str().unwrap();
    for needed in ["error[E0308]: mismatched types", "src/main.rs:2:17", "mistake 0", "due to 9 previous errors"] {
        assert!(output.contains(needed), "{needed} is not in {output}");
    }
    assert!(output.len() < 2500 && !output.contains('\x1b'), "{output}");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn the_card_holds_a_cause_that_the_log_has_lost() {
    let sandbox = Sandbox::new();
    let id = start_quietly(&sandbox, "flood; echo 'cart.c:3:9: error: no price'; flood; exit 1");
    let result = wait(&sandbox, &id, json!({}));
    assert!(result["failed"][0]["output"].as_str().unwrap().contains("cart.c:3:9: error: no price"), "{result}");
    assert!(!sandbox.run(&["logs", &id]).stdout.contains("no price"));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn each_of_several_failed_jobs_keeps_its_causes() {
    let sandbox = Sandbox::new();
    let names = ["cart", "stock", "till"];
    let ids = names.map(|name| {
        let errors = format!("for n in 1 2 3 4 5 6 7; do echo {name}.c:$n:1: error: boom; done");
        start_quietly(&sandbox, &format!("{errors}; seq -f 'test %g ... ok' 300; exit 1"))
    });
    for id in &ids {
        wait(&sandbox, id, json!({}));
    }
    let result = sandbox.wait(json!({"jobs": ids}));
    for (index, name) in names.iter().enumerate() {
        let causes: String = (1..=5).map(|line| format!("{name}.c:{line}:1: error: boom\n")).collect();
        assert_eq!(result["failed"][index]["output"], causes + "… and 2 more causes");
    }
}
