//! The manual and the generated files, checked against the real binary.
//!
//! `WAITFOLD_REGENERATE=1 cargo test -p waitfold --test it docs::generated` rewrites what is generated.

use std::fs;
use std::path::{Path, PathBuf};

use crate::schema::Schema;
use crate::support::*;

const REGENERATE: &str = "WAITFOLD_REGENERATE=1 cargo test -p waitfold --test it docs::generated";

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

#[track_caller]
fn assert_generated(path: &str, fresh: &str) {
    let file = in_repository(path);
    if std::env::var_os("WAITFOLD_REGENERATE").is_some() {
        fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(&file, fresh)).unwrap();
    }
    assert!(fs::read_to_string(file).is_ok_and(|kept| kept == fresh), "{path} is stale. Run: {REGENERATE}");
}

/// Each command's words and its help, parents first.
fn helps(sandbox: &Sandbox, words: &[&str]) -> Vec<(String, String)> {
    let help = sandbox.cli(words).arg("-h").run().success().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line[2..].split(' ').next()).filter(|name| !["", "help"].contains(name));
    let below: Vec<_> = names.flat_map(|name| helps(sandbox, &[words, &[name]].concat())).collect();
    [([&["waitfold"], words].concat().join(" "), help)].into_iter().chain(below).collect()
}

#[test]
fn generated_reference_is_current() {
    let mut page = format!(
        "# Command line\n\n<!-- Generated: {REGENERATE} -->\n\n\
         This is the help of every command. The global options go with each.\n"
    );
    for (command, help) in helps(&Sandbox::new(), &[]) {
        let depth = command.split(' ').count();
        let (about, rest) = help.trim_end().split_once("\n\n").unwrap();
        let is_news = |part: &&str| depth == 1 || !part.starts_with("Global options:");
        let parts = rest.split("\n\n").filter(is_news).collect::<Vec<_>>().join("\n\n");
        let lines: String = parts.lines().map(|line| format!("{}\n", line.trim_end())).collect();
        page += &format!("\n{} {command}\n\n{about}.\n\n```text\n{lines}```\n", "#".repeat(depth.max(2)));
    }
    assert_generated("docs/cli.md", &page);
}

/// What `setup` wrote, for any machine: the program is found on `PATH`, and finds the store by itself.
fn portable(value: &mut Value) {
    if let Some(args) = value.get_mut("args").and_then(Value::as_array_mut) {
        assert_eq!(args.drain(..2).next().unwrap(), "--db");
        value["command"] = "waitfold".into();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(portable),
        Value::Object(fields) => fields.values_mut().for_each(portable),
        _ => {}
    }
}

#[test]
fn generated_plugin_is_what_setup_writes() {
    let sandbox = Sandbox::new();
    sandbox.run(&["setup", "claude"]).success();
    let written = |path: &str| sandbox.read(sandbox.home.join(path));
    for (path, config, key) in
        [(".mcp.json", ".claude.json", "mcpServers"), ("hooks/hooks.json", ".claude/settings.json", "hooks")]
    {
        let mut part = json!({key: serde_json::from_str::<Value>(&written(config)).unwrap()[key]});
        portable(&mut part);
        assert_generated(&format!("plugins/claude/{path}"), &format!("{part:#}\n"));
    }
    assert_generated("plugins/claude/skills/waitfold/SKILL.md", &written(".claude/skills/waitfold/SKILL.md"));
    let manifest = json!({
        "name": "waitfold",
        "version": env!("CARGO_PKG_VERSION"),
        "description": concat!(env!("CARGO_PKG_DESCRIPTION"), ". Needs waitfold on PATH"),
        "author": {"name": "The waitfold authors"},
        "license": env!("CARGO_PKG_LICENSE"),
    });
    assert_generated("plugins/claude/.claude-plugin/plugin.json", &format!("{manifest:#}\n"));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn completions_and_man_pages_know_every_command_and_its_flags() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = sandbox.run(&["completions", shell]).success().stdout;
        assert!(script.contains("fail-regex") && !script.contains(waitfold_wait::background::COMMAND));
    }
    let press_tab = r#"eval "$("$0" completions bash)"; COMP_WORDS=(waitfold wait --quo) COMP_CWORD=2
        _waitfold waitfold --quo wait; echo "${COMPREPLY[@]}""#;
    assert_eq!(sandbox.program("bash").args(["-c", press_tab, BINARY]).run().success().stdout, "--quorum\n");

    let helps = helps(&sandbox, &[]);
    assert_has(&sandbox.run(&["man", "man/man1"]).success().json(), json!({"pages": helps.len()}));
    for (command, help) in helps {
        let page = sandbox.read(format!("man/man1/{}.1", command.replace(' ', "-"))).replace("\\-", "-");
        let flags = help.lines().filter_map(|line| line.strip_prefix("      --")?.split([' ', '[']).next());
        flags.for_each(|flag| assert!(page.contains(&format!("--{flag}")), "{command} lacks --{flag}"));
    }
    assert_refused(&sandbox.run(&["man", "man/man1/waitfold.1"]).exits(2).json(), "cannot write to");
}

#[test]
fn a_misspelt_command_or_flag_gets_a_suggestion() {
    for (words, meant) in [(&["sginal"][..], "'signal'"), (&["wait", "--timout", "1"], "'--timeout'")] {
        assert_refused(&Sandbox::new().run(words).exits(2).json(), meant);
    }
}

/// The fenced blocks of a page that are in `language`.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(in_repository(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).map(Into::into).collect()
}

/// A user who has waitfold and a host, in a project whose `make` targets do what the examples say of them.
fn reader() -> Sandbox {
    let sandbox = Sandbox::new();
    let targets = r#"case $1 in
        test) echo 'error: 1 test failed'; exit 2;;
        serve) echo 'Listening'; exec sleep 60;;
        deploy) echo 'Deployed' >> deploy.log;;
        *) echo "made $1";;
    esac"#;
    let bin = sandbox.root.join("bin");
    sandbox.script(bin.join("make"), targets);
    sandbox.link(bin.join("waitfold"), BINARY);
    fs::create_dir(sandbox.home.join(".codex")).unwrap();
    sandbox.with_env("PATH", format!("{}:/usr/bin:/bin", bin.display()))
}

fn with_free_port(example: &str) -> String {
    let port = std::net::TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).unwrap().port();
    example.replace("8123", &port.to_string())
}

/// Runs each shell block by itself. Comments such as `# matched` say how its waits end; with none, all must match.
fn run_shell_examples(page: &str) {
    let (server, results) = (Stub::always(Reply::new(200, r#"{"ready": true}"#)), Schema::of("result"));
    let uses_waitfold = |block: &String| block.lines().any(|line| line.starts_with("waitfold "));
    let examples: Vec<_> = blocks(page, "sh").into_iter().filter(uses_waitfold).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let script = with_free_port(&example).replace("localhost:8080", server.url("").trim_start_matches("http://"));
        let ran = reader().program("bash").args(["-eo", "pipefail", "-c", &script]).run();
        let printed = ran.stdout.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let ended: Vec<_> = printed.filter(|result| result.get("elapsed_seconds").is_some()).collect();
        ended.iter().for_each(|result| results.accepts(result));
        let mut said: Vec<_> = example.lines().filter_map(|line| Some(line.split_once("  # ")?.1)).collect();
        said.retain(|comment| ["matched", "interrupted", "failed", "timed_out"].contains(comment));
        if said.is_empty() {
            said = vec!["matched"; ended.len()];
        }
        assert_eq!(Vec::from_iter(ended.iter().map(|result| &result["status"])), said, "{example}{ran:?}");
        ran.exits(match said.last() {
            Some(&"failed") => 1,
            Some(&"interrupted") => 3,
            Some(&"timed_out") => 124,
            _ => 0,
        });
    }
}

/// Sends each JSON block to `wait_for`, once the agents and jobs that it names have finished.
fn run_request_examples(page: &str) {
    let (examples, requests) = (blocks(page, "json"), Schema::of("request"));
    assert!(!examples.is_empty());
    for example in examples {
        let (sandbox, request) = (reader(), serde_json::from_str::<Value>(&example).unwrap());
        requests.accepts(&request);
        let names = |field: &str| request[field].as_array().into_iter().flatten().filter_map(Value::as_str);
        for agent in names("agents") {
            sandbox.hook("claude", hooks::start(agent));
            sandbox.hook("claude", hooks::stop(agent, "Done."));
        }
        names("jobs").for_each(|job| drop(sandbox.run(&["run", "--name", job, "--", "true"]).success()));
        assert_has(&sandbox.mcp().wait(request.clone()), json!({"status": "matched"}));
    }
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn the_readme_works() {
    if skip::unless_installed("python3").is_none() {
        return;
    }
    run_shell_examples("README.md");
    let first = blocks("README.md", "sh").into_iter().find(|block| block.starts_with("waitfold ")).unwrap();
    let (sandbox, script) = (reader(), with_free_port(&first));
    for _ in 0..2 {
        let ran = sandbox.program("sh").args(["-c", &script]).run().success();
        assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("up\n", ""));
    }
    run_request_examples("README.md");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn the_recipes_work() {
    if skip::unless_installed("jq").is_none() {
        return;
    }
    run_shell_examples("docs/recipes.md");
    run_request_examples("docs/recipes.md");
}
