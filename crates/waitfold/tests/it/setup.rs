//! `setup`: what it installs, what it keeps, and that it can be undone.

use std::collections::BTreeMap;
use std::fs;
#[cfg(unix)] // needs Unix modes
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::support::*;

const HOSTS: [&str; 4] = ["codex", "claude", "cursor", "gemini"];
const CODEX: &str = ".codex/config.toml";
const SETTINGS: &str = ".claude/settings.json";

/// Every file's bytes and every folder under `folder`.
fn tree(folder: &Path) -> BTreeMap<PathBuf, Option<String>> {
    let mut found = BTreeMap::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if cfg!(windows) && folder.ends_with("tmp") && path.extension().is_some_and(|ending| ending == "lock") {
            // A folder cannot be locked there, so this file stands for it.
            continue;
        }
        if path.is_dir() {
            found.extend(tree(&path));
        }
        found.insert(path.clone(), fs::read(&path).ok().map(|bytes| bytes.escape_ascii().to_string()));
    }
    found
}

/// Files are named from the home folder.
impl Sandbox {
    #[track_caller]
    pub fn setup(&self, args: &[&str]) -> Value {
        self.cli(&["setup"]).args(args).run().success().json()
    }

    pub fn config(&self, name: &str) -> Value {
        let text = self.read(self.home.join(name));
        if name.ends_with(".toml") {
            toml_edit::de::from_str(&text).unwrap()
        } else {
            serde_json::from_str(&text).unwrap()
        }
    }

    pub fn edit_config(&self, name: &str, from: &str, to: &str) {
        let text = self.read(self.home.join(name));
        assert!(text.contains(from), "no {from} in {text}");
        self.write(self.home.join(name), text.replacen(from, to, 1));
    }

    #[track_caller]
    fn assert_setup_refused(&self, args: &[&str], cause: &str) {
        let before = tree(&self.root);
        assert_refused(&self.cli(&["setup"]).args(args).run().exits(2).json(), cause);
        assert_eq!(tree(&self.root), before);
    }
}

#[test]
fn each_host_gets_direct_tools_and_its_real_call_limit() {
    let sandbox = Sandbox::new().with_env("XDG_CONFIG_HOME", "/nowhere/config");
    HOSTS.iter().for_each(|host| drop(sandbox.setup(&[host, "--max-wait", "30d"])));
    let entry = |host, limit, own| {
        let args = json!(["--db", sandbox.db, "--provider", host, "serve", "--call-limit", limit]);
        with(json!({"command": binary(), "args": args, "env": {"XDG_CONFIG_HOME": "/nowhere/config"}}), own)
    };
    let folder = sandbox.db.parent().unwrap();
    let own = json!({"tool_timeout_sec": 2_592_030, "required": true, "omit_tools_from": ["code_mode", "deferred"]});
    let own = with(
        own,
        json!({"env_vars": ["CODEX_HOME", "GH_CONFIG_DIR", "GH_HOST", "GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "DBUS_SESSION_BUS_ADDRESS",
            "GITHUB_ENTERPRISE_TOKEN", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy",
            "SSL_CERT_FILE", "SSL_CERT_DIR"]}),
    );
    assert_eq!(
        sandbox.config(CODEX),
        json!({
            "mcp_servers": {"waitfold": entry("codex", "2592030s", own)},
            "sandbox_workspace_write": {"writable_roots": [folder]},
            "features": {
                "code_mode": {"default_exec_yield_time_ms": 300_000},
                "multi_agent_v2": {"default_wait_timeout_ms": 240_000},
            },
        })
    );
    let gemini_env = json!({
        "XDG_CONFIG_HOME": "/nowhere/config",
        "GH_TOKEN": "$GH_TOKEN",
        "GITHUB_TOKEN": "$GITHUB_TOKEN",
        "GH_ENTERPRISE_TOKEN": "$GH_ENTERPRISE_TOKEN",
        "GITHUB_ENTERPRISE_TOKEN": "$GITHUB_ENTERPRISE_TOKEN",
        "SSL_CERT_FILE": "$SSL_CERT_FILE",
        "SSL_CERT_DIR": "$SSL_CERT_DIR",
    });
    let cursor_args = json!([
        "--db",
        sandbox.db,
        "--provider",
        "cursor",
        "serve",
        "--call-limit",
        "60s",
        "--project",
        "${workspaceFolder}"
    ]);
    for (name, host, limit, own) in [
        (".claude.json", "claude", "2147483s", json!({"type": "stdio", "timeout": 2_147_483_000})),
        (".gemini/settings.json", "gemini", "2147483s", json!({"timeout": 2_147_483_000, "env": gemini_env})),
        (".cursor/mcp.json", "cursor", "60s", json!({"args": cursor_args})),
    ] {
        assert_eq!(sandbox.config(name), json!({"mcpServers": {"waitfold": entry(host, limit, own)}}));
    }
    assert_has(
        &sandbox.config(SETTINGS),
        json!({"sandbox": {"filesystem": {"allowWrite": [folder]}}, "permissions": null}),
    );
    #[cfg(unix)] // needs Unix modes
    assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
    assert!(sandbox.read(sandbox.home.join(".claude/skills/waitfold/SKILL.md")).lines().count() <= 40);
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn the_installed_hook_and_server_meet_in_a_store_with_an_awkward_name() {
    let sandbox = Sandbox::new();
    sandbox.setup(&["codex", "--db", "it's \"a\" $(store)/e;v", "--max-wait", "365d"]);
    let hook = &sandbox.config(".codex/hooks.json")["hooks"]["SubagentStop"][0]["hooks"][0];
    let stop = with(hooks::stop("w", "done"), json!({"session_id": "s"})).to_string();
    sandbox.program("sh").args(["-c", hook["command"].as_str().unwrap()]).cwd("/").stdin(stop).run().success();

    let args: Vec<String> =
        serde_json::from_value(sandbox.config(CODEX)["mcp_servers"]["waitfold"]["args"].take()).unwrap();
    let mut server = Mcp::start(sandbox.program(BINARY).args(args), Handshake::Initialize, json!({}));
    assert_has(&server.wait(json!({"agents": ["w"]})), json!({"status": "matched"}));
}

#[test]
fn a_rerun_writes_nothing_and_removal_restores_every_byte() {
    let commented = "\u{feff}// mine\r\n{\r\n\t\"language\": \"日本語\", /* a */\r\n\t\"hooks\": { },\r\n}";
    for json in [None, Some(""), Some("{ }"), Some("{\"mcpServers\":null,\"sandbox\":{}}\n"), Some(commented)] {
        let sandbox = Sandbox::new();
        fs::create_dir_all(sandbox.home.join(".gemini")).unwrap();
        if let Some(json) = json {
            for name in [".claude.json", SETTINGS, ".codex/hooks.json", ".cursor/hooks.json"] {
                sandbox.write(sandbox.home.join(name), json);
            }
            sandbox.write(sandbox.home.join(CODEX), "\u{feff}# mine\r\nmodel = 'm'\n[mcp_servers]\r\n# end");
        }
        let before = tree(&sandbox.root);
        for scope in [&[][..], &["--project", "."]] {
            HOSTS.iter().for_each(|host| drop(sandbox.setup(&[&[*host], scope].concat())));
            let installed = tree(&sandbox.root);
            for host in HOSTS {
                assert_has(&sandbox.setup(&[&[host], scope].concat()), json!({"status": "unchanged", "files": []}));
            }
            assert_eq!(tree(&sandbox.root), installed);
            sandbox.setup(&[&["codex", "--max-wait", "2h"], scope].concat());
            assert_has(&sandbox.setup(&[&["--remove"], scope].concat()), json!({"status": "removed", "hosts": HOSTS}));
            assert_eq!(tree(&sandbox.root), before, "{json:?}");
        }
    }
}

#[test]
fn what_the_user_adds_survives_a_rerun_and_a_removal() {
    let sandbox = Sandbox::new();
    let theirs = json!({"hooks": [{"type": "command", "command": "otherwait --db /x hook codex"}]});
    sandbox.write(sandbox.home.join(".codex/hooks.json"), json!({"hooks": {"SubagentStop": [theirs]}}).to_string());
    sandbox.setup(&["codex"]);
    sandbox.edit_config(CODEX, "required = true", "required = false\ndefault_tools_approval_mode = 'prompt'");
    sandbox.edit_config(CODEX, "\"code_mode\", ", "'other', ");
    sandbox.edit_config(CODEX, "[mcp_servers", "# about servers\n[mcp_servers");
    sandbox.append(sandbox.home.join(CODEX), "[mcp_servers.mine]\ncommand = 'true'\n");
    sandbox.edit_config(".codex/hooks.json", "\"timeout\":3}", "\"timeout\":2},{\"command\":\"notify\"}");
    let hooks = sandbox.read(sandbox.home.join(".codex/hooks.json"));

    sandbox.setup(&["codex"]);
    let kept = json!({"required": false, "default_tools_approval_mode": "prompt", "omit_tools_from": ["other", "deferred", "code_mode"]});
    assert_has(&sandbox.config(CODEX)["mcp_servers"]["waitfold"], kept);
    assert_eq!(sandbox.read(sandbox.home.join(".codex/hooks.json")), hooks);

    sandbox.setup(&["codex", "--remove"]);
    assert_eq!(sandbox.read(sandbox.home.join(CODEX)), "# about servers\n[mcp_servers.mine]\ncommand = 'true'\n");
    let left = json!({"hooks": {"SubagentStop": [theirs], "SessionEnd": [{"hooks": [{"command": "notify"}]}]}});
    assert_eq!(sandbox.config(".codex/hooks.json"), left);
}

#[test]
fn an_entry_written_by_hand_is_updated_and_later_given_back() {
    for theirs in [
        "[mcp_servers.waitfold]\ncommand = 'waitfold' # mine\nargs = ['serve']\n",
        "[mcp_servers.waitfold.tools.wait_for]\napproval_mode = 'approve'\n",
    ] {
        let sandbox = Sandbox::new();
        let path = sandbox.write(sandbox.home.join(CODEX), theirs);
        sandbox.setup(&["codex"]);
        assert_eq!(sandbox.config(CODEX)["mcp_servers"]["waitfold"]["command"], json!(binary()));
        sandbox.setup(&["codex", "--remove"]);
        assert_eq!(sandbox.read(path), theirs);
    }
}

#[test]
fn a_deleted_hook_comes_back_without_taking_over_the_one_that_wakes() {
    let sandbox = Sandbox::new();
    sandbox.setup(&["claude"]);
    let mut settings = sandbox.config(SETTINGS);
    let installed = settings["hooks"]["Stop"].clone();
    settings["hooks"]["Stop"] = json!([installed[1]]);
    sandbox.write(sandbox.home.join(SETTINGS), settings.to_string());
    sandbox.setup(&["claude"]);
    assert_eq!(sandbox.config(SETTINGS)["hooks"]["Stop"], json!([installed[1], installed[0]]));
}

#[test]
fn a_moved_binary_and_store_are_updated_in_place() {
    if is_skipped_under_wine("Wine's CreateSymbolicLinkW is a stub") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.link("bin/wf", BINARY);
    sandbox.program(sandbox.path("bin/wf")).args(["--db", "old/db", "setup", "claude"]).run().success();
    assert_eq!(sandbox.config(".claude.json")["mcpServers"]["waitfold"]["command"], json!(sandbox.path("bin/wf")));
    sandbox.edit_config(SETTINGS, "\n    ],", ", {\"hooks\": [{\"command\": \"mine\"}]}],");

    sandbox.setup(&["claude"]);
    let ours = json!({"command": binary(), "args": ["--db", sandbox.db, "hook", "claude"]});
    let expected = json!({
        "hooks": {"SubagentStart": [{"hooks": [ours]}, {"hooks": [{"command": "mine"}]}]},
        "sandbox": {"filesystem": {"allowWrite": [sandbox.db.parent()]}},
    });
    assert_has(&sandbox.config(SETTINGS), expected);
}

#[test]
fn a_linked_config_keeps_its_link_and_mode_and_gets_a_private_backup() {
    if is_skipped_under_wine("Wine's CreateSymbolicLinkW is a stub") {
        return;
    }
    let sandbox = Sandbox::new();
    let (real, bystander) = (sandbox.write("dotfiles/codex.toml", "# mine\n"), sandbox.write("bystander", "safe"));
    set_mode(&real, 0o640);
    sandbox.link(sandbox.home.join(CODEX), &real);
    let backup = real.with_added_extension("waitfold-backup");
    sandbox.link(&backup, &bystander);

    assert_has(&sandbox.setup(&["codex"]), json!({"backups": [backup]}));
    assert!(sandbox.home.join(CODEX).is_symlink() && sandbox.read(&real).starts_with("# mine\n\n[mcp_servers"));
    #[cfg(unix)] // needs Unix modes
    assert_eq!([&real, &backup].map(|path| path.metadata().unwrap().mode() & 0o777), [0o640, 0o600]);
    assert_eq!([sandbox.read(backup), sandbox.read(bystander)], ["# mine\n", "safe"]);
}

#[test]
fn one_bad_file_stops_its_own_host_and_is_named() {
    for (name, text, cause) in [
        (SETTINGS, &b"{\n\"a\": 1\n\"b\": 2}"[..], "settings.json: line "),
        (SETTINGS, b"{\n\"a\": \"\xe9\"}", "settings.json: line 2: is not saved as UTF-8"),
        (SETTINGS, b"{\"hooks\": {\"Stop\": {}}}", "settings.json: hooks.Stop should be a list"),
        (CODEX, b"a = 1\nb = \n", "config.toml: line 2"),
        (CODEX, b"[mcp_servers.waitfold]\ncommand = 'other'", "mcp_servers.waitfold is another server"),
        (".agents/skills/waitfold/SKILL.md", b"my own", "is not ours to replace"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(sandbox.home.join(".codex/hooks.json"), "{}");
        sandbox.write(sandbox.home.join(name), text);
        let (bad, good) = if name == SETTINGS { ("claude", "codex") } else { ("codex", "claude") };
        sandbox.assert_setup_refused(&[bad], cause);

        fs::create_dir_all(sandbox.home.join(".claude")).unwrap();
        let folder = sandbox.home.join(format!(".{bad}"));
        let before = tree(&folder);
        let report = sandbox.run(&["setup"]).exits(2).json();
        assert_refused(&report, cause);
        assert_has(&report, json!({"hosts": [good], "failed": [{"host": bad}]}));
        assert_eq!(tree(&folder), before);
        assert_has(&sandbox.setup(&[good]), json!({"status": "unchanged"}));
    }
}

#[test]
fn a_read_only_config_is_named_and_never_replaced() {
    if is_skipped_under_wine("Wine's CreateSymbolicLinkW is a stub") {
        return;
    }
    let sandbox = Sandbox::new();
    let real = sandbox.write("generated/x7k2.json", "{}");
    set_mode(&real, 0o444);
    sandbox.link(sandbox.home.join(SETTINGS), &real);
    sandbox.assert_setup_refused(&["claude"], &format!("{SETTINGS} (a link to {}) is read-only", real.display()));
    let shown = sandbox.run(&["setup", "claude", "--dry-run", "--text"]).success().stdout;
    assert!(shown.contains("SubagentStop") && shown.contains("is read-only, so setup will not"), "{shown}");
}

#[test]
fn removal_goes_on_past_a_host_that_fails_and_leaves_it_its_skill() {
    let sandbox = Sandbox::new();
    sandbox.setup(&["codex"]);
    sandbox.setup(&["gemini"]);
    let set_mode = |mode| set_mode(sandbox.home.join(CODEX), mode);
    set_mode(0o444);
    let ended = sandbox.run(&["setup", "--remove", "--text"]).exits(2);
    assert!(ended.stdout.starts_with("removed waitfold from gemini; failed for codex\n"), "{ended:?}");
    assert!(ended.stderr.contains("config.toml is read-only. To go on, make it writable"), "{ended:?}");
    assert!(sandbox.home.join(".agents/skills/waitfold/SKILL.md").exists() && !sandbox.home.join(".gemini").exists());
    set_mode(0o644);
    sandbox.setup(&["--remove"]);
    assert_eq!(tree(&sandbox.home), BTreeMap::new());
}

fn sandbox_findings(sandbox: &Sandbox) -> String {
    let report = sandbox.run(&["doctor", "codex"]).json();
    let findings = report["findings"].as_array().unwrap().iter();
    findings.filter(|finding| finding["check"] == "sandbox").map(Value::to_string).collect()
}

#[test]
fn a_permission_profile_is_granted_the_store_until_removal() {
    for theirs in [
        "default_permissions = 'daily'\n\n[permissions.daily]\nextends = ':workspace'\n",
        "default_permissions = 'daily'\n\n[permissions.daily.filesystem]\n'/data' = 'write' # mine\n",
    ] {
        let sandbox = Sandbox::new();
        let path = sandbox.write(sandbox.home.join(CODEX), theirs);
        let rule = |folder: &Path| {
            sandbox.config(CODEX)["permissions"]["daily"]["filesystem"][folder.to_str().unwrap()].take()
        };
        sandbox.setup(&["codex", "--db", "old/db"]);
        assert_eq!(rule(&sandbox.path("old")), "write");
        sandbox.setup(&["codex"]);
        assert_eq!([rule(&sandbox.path("old")), rule(sandbox.db.parent().unwrap())], [Value::Null, json!("write")]);
        assert_eq!(sandbox_findings(&sandbox), "");
        assert_has(&sandbox.setup(&["codex"]), json!({"status": "unchanged"}));
        sandbox.setup(&["codex", "--remove"]);
        assert_eq!(sandbox.read(path), theirs);
    }
}

#[test]
fn a_profile_that_is_built_in_or_forbids_writing_is_left_alone_and_named() {
    for profile in [":workspace", "reader", "closed"] {
        let sandbox = Sandbox::new();
        let folder = json!(sandbox.db.parent());
        let profiles = format!(
            "[permissions]\nreader.extends = ':read-only'\nclosed = {{ extends = ':workspace', filesystem.{folder} = 'deny' }}"
        );
        sandbox.write(sandbox.home.join(CODEX), format!("default_permissions = '{profile}'\n{profiles}\n"));
        let before = sandbox.config(CODEX)["permissions"].take();
        let problem = format!("the permission profile {profile} does not let the sandbox write the store");
        assert!(sandbox.setup(&["codex"])["next_steps"].to_string().contains(&problem));
        assert_eq!(sandbox.config(CODEX)["permissions"], before);
        assert!(sandbox_findings(&sandbox).contains(&problem));
    }
}

#[test]
fn doctor_finds_a_profile_that_a_project_chooses() {
    let sandbox = Sandbox::new();
    sandbox.setup(&["codex"]);
    sandbox.write(CODEX, "default_permissions = 'team'\npermissions.team.extends = ':workspace'\n");
    assert!(sandbox_findings(&sandbox).contains("the permission profile team"));
    sandbox.setup(&["codex", "--project", "."]);
    assert_eq!(sandbox_findings(&sandbox), "");
}

#[test]
fn the_backup_of_an_ignored_config_is_ignored_too() {
    if is_skipped_under_wine("needs git for Windows") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.git(&["init", "-q"]);
    sandbox.write(".git/info/exclude", ".mcp.json");
    sandbox.write(".mcp.json", r#"{"mcpServers": {"other": {"env": {"TOKEN": "hunter2"}}}}"#);
    for max_wait in ["1h", "2h"] {
        sandbox.setup(&["claude", "--project", ".", "--max-wait", max_wait]);
    }
    assert!(sandbox.read(".mcp.json.waitfold-previous").contains("hunter2"));
    assert_eq!(sandbox.read(".git/info/exclude").lines().count(), 3);
    sandbox.git(&["add", "--all"]);
    let staged = sandbox.git(&["diff", "--cached"]);
    assert!(staged.contains("settings.json") && !staged.contains("hunter2"), "{staged}");
}

#[test]
fn the_ignore_patterns_go_with_the_last_backup_of_any_worktree() {
    if is_skipped_under_wine("needs git for Windows") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.git(&["init", "-q"]);
    sandbox.git(&["commit", "-qm", "First", "--allow-empty"]);
    sandbox.git(&["worktree", "add", "-q", "../other"]);
    sandbox.write(".git/info/exclude", "# mine\n*.log\n");
    let projects = [".", "part", "../other"];
    for project in projects {
        sandbox.write(format!("{project}/.mcp.json"), "{}");
        sandbox.setup(&["claude", "--project", project]);
    }
    for project in projects {
        assert!(sandbox.read(".git/info/exclude").contains("*.waitfold-backup"), "{project}");
        sandbox.setup(&["--remove", "--project", project]);
    }
    assert_eq!(sandbox.read(".git/info/exclude"), "# mine\n*.log\n");
}

#[test]
fn bad_arguments_change_nothing() {
    let sandbox = Sandbox::new();
    sandbox.assert_setup_refused(&["claude", "--project", "typo"], "typo is not a folder");
    sandbox.assert_setup_refused(&["clade"], "did you mean claude?");
    sandbox.assert_setup_refused(&["claude", "--max-wait", "0"], "more than zero");
    sandbox.assert_setup_refused(&["claude", "--db", "."], "is a folder");
    sandbox.assert_setup_refused(&["claude", "--db", "${HOME}/db"], "as a variable");
    sandbox.assert_setup_refused(&["gemini", "--db", "$HOME/db"], "as a variable");
}

#[test]
fn only_a_folder_of_the_store_alone_is_opened_to_the_sandbox() {
    for db in ["~/db", "db", "../tmp/db", "../db", "busy/db", "~/.config/waitfold/db", "~/.claude/db", "a*/db"] {
        let sandbox = Sandbox::new();
        sandbox.write("busy/notes", "");
        let report = sandbox.setup(&["codex", "--db", db]);
        assert_has(&sandbox.config(CODEX), json!({"sandbox_workspace_write": null}));
        assert!(report["next_steps"].to_string().contains("not for the store alone"), "{db}");
    }
}

#[test]
fn a_project_does_not_hide_the_users_writable_roots() {
    let sandbox = Sandbox::new();
    sandbox.write(sandbox.home.join(CODEX), "sandbox_workspace_write.writable_roots = ['/data']");
    sandbox.setup(&["codex", "--project", "."]);
    assert!(!sandbox.read(CODEX).contains("writable_roots"));
}

#[test]
fn a_shared_skill_goes_with_its_last_host_and_the_store_stays() {
    let sandbox = Sandbox::new();
    let skill = sandbox.home.join(".agents/skills/waitfold/SKILL.md");
    sandbox.setup(&["codex"]);
    sandbox.setup(&["gemini"]);
    sandbox.signal("kept", &[]);
    sandbox.setup(&["codex", "--remove"]);
    assert!(skill.exists());
    sandbox.setup(&["gemini", "--remove"]);
    assert!(!sandbox.home.join(".agents").exists() && sandbox.db.exists());
}

#[test]
fn a_dry_run_shows_the_diff_for_the_hosts_found_and_writes_nothing() {
    if is_skipped_under_wine("Wine's CreateSymbolicLinkW is a stub") {
        return;
    }
    let sandbox = Sandbox::new();
    let bin = sandbox.path("bin");
    let sandbox = sandbox.with_env("PATH", bin);
    sandbox.assert_setup_refused(&[], "no host was found");
    sandbox.link("bin/gemini", BINARY);
    sandbox.write(sandbox.home.join(CODEX), "token = 'secret'\n");
    let before = tree(&sandbox.root);

    assert_has(&sandbox.setup(&["--dry-run"]), json!({"status": "dry_run", "hosts": ["codex", "gemini"]}));
    let shown = sandbox.run(&["setup", "--dry-run", "--text"]).success().stdout;
    assert!(shown.contains("\n+[mcp_servers.waitfold]\n") && !shown.contains("secret"), "{shown}");
    assert_eq!(tree(&sandbox.root), before);
}

#[test]
fn a_dry_run_shows_none_of_the_users_text_even_on_a_line_that_changes() {
    let sandbox = Sandbox::new();
    sandbox.write(sandbox.home.join(".claude.json"), "{\n  \"primaryApiKey\": \"sk-hush\"\n}\n");
    sandbox.write(sandbox.home.join(SETTINGS), r#"{"env":{"TOKEN":"hush hush"},"hooks":{},"a":"hush"}"#);
    sandbox.write(sandbox.home.join(CODEX), "token = 'hush'");
    let check = |args: &[&str], ours: &str| {
        let shown = sandbox.cli(&["setup", "--dry-run", "--text"]).args(args).run().success().stdout;
        assert!(shown.contains(ours) && !shown.contains("hush"), "{shown}");
    };
    check(&[], "\n+      \"type\": \"stdio\",\n");
    sandbox.setup(&[]);
    sandbox.edit_config(CODEX, "required = true", "required = true\nenv.GH_TOKEN = 'hush'");
    check(&["--remove"], "\n-required = true\n");
}
