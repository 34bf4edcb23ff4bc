//! Neither a coder, a repository nor a call gets more than the user has given.

use super::*;

#[test]
fn the_real_diff_is_checked_against_the_scope() {
    let repo = Repo::new();
    let task = json!({"tasks": [{"name": "a", "scope": ["web"], "deny": ["**/package.json"]}]});
    for (script, fault) in [
        ("echo >> a.txt", "outside its scope: a.txt"),
        ("mv b.txt web", "outside its scope: b.txt"),
        ("echo >> web/package.json", "outside its scope: web/package.json"),
        ("mkdir web/.claude; echo > web/.claude/settings.json", "config of git or of a host: web/.claude"),
        ("git clone -q . web/inner", "made a git repository"),
    ] {
        repo.tasks(&[("a", script)]);
        assert_ends(&repo.finish(task.clone()), "failed", &[fault]);
    }
    let read_only = with(repo.tasks(&[("a", "echo >> a.txt")]), json!({"execution": {"sandbox": "read-only"}}));
    assert_ends(&repo.finish(read_only), "failed", &["is read-only"]);
}

#[test]
fn no_config_or_attribute_makes_our_git_run_a_program() {
    let repo = Repo::new();
    let marker = repo.script("../marker", &format!("touch {}/ran", repo.root.display()));
    let keys = "core.fsmonitor core.pager filter.x.clean filter.x.smudge diff.external diff.x.textconv merge.x.driver";
    for key in keys.split(' ') {
        repo.git(&["config", key, marker.to_str().unwrap()]);
    }
    for hook in ["post-checkout", "post-index-change", "reference-transaction"] {
        repo.link(format!(".git/hooks/{hook}"), &marker);
    }
    repo.write(".gitattributes", "* filter=x diff=x merge=x\n");
    repo.write("../home/.gitconfig", repo.read(".git/config"));
    let theirs = repo.path(".git");
    let reply = repo.finish(repo.tasks(&[
        ("a", &format!("perl -pi -e s/1/A/ a.txt; cp -r {0}/config {0}/hooks .git", theirs.display())),
        ("b", &format!("perl -pi -e s/9/B/ a.txt; rm -rf .git; echo gitdir: {} > .git", theirs.display())),
    ]));
    repo.write("a.txt", repo.read("a.txt").replace("a.txt", "user"));
    assert_eq!(repo.squad(&["apply", "--write", &id(&reply)])["applied"], true);
    assert_eq!(repo.read("a.txt"), "A\n2\n3\n4\nuser\n6\n7\n8\nB\n");
    assert!(!repo.root.join("ran").exists());
}

#[test]
fn apply_trusts_neither_the_stored_patch_nor_the_stored_run() {
    let (repo, other) = (Repo::new(), Repo::new());
    let run = repo.done("echo > c.txt");
    let store = rusqlite::Connection::open(&repo.db).unwrap();
    store.busy_timeout(PATIENCE).unwrap();
    let rewrite = |field: &str, value: &str| {
        let last = "SELECT seq, body FROM events WHERE subject LIKE 'squad.%' ORDER BY seq DESC";
        let (seq, body): (i64, String) = store.query_row(last, [], |row| row.try_into()).unwrap();
        let body = with(serde_json::from_str(&body).unwrap(), json!({field: value}));
        store.execute("UPDATE events SET body = ?1 WHERE seq = ?2", (body.to_string(), seq)).unwrap();
    };
    for (path, cause) in
        [(".claude/settings.json", "unsafe"), (".git/hooks/x", "invalid path"), ("../x", "invalid path")]
    {
        let patch = format!(
            "diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+x\n"
        );
        let file = repo.write(repo.file_of(&run, "patch.diff"), patch);
        assert_refused(&repo.squad(&["apply", "--write", &run]), "has been altered");
        rewrite("digest", &repo.program("shasum").args(["-a", "256"]).arg(file).run().stdout[..64]);
        assert_says(&repo.squad(&["apply", "--write", &run]), &["Not applied", cause]);
        assert!(!repo.path(path).exists());
    }
    rewrite("checkout", other.project.to_str().unwrap());
    assert_refused(&repo.squad(&["apply", "--write", &run]), "options.cwd: must be in");
}

#[test]
fn no_link_in_the_squad_folder_is_followed() {
    let repo = Repo::new();
    let options = repo.tasks(&[("a", "")]);
    repo.link(format!("{SHELF}/kb/inbox/director_report.md"), repo.write("../private", "private words"));
    assert_refused(&repo.finish(options.clone()), "no link is followed");
    std::fs::remove_dir_all(repo.path(".codex")).unwrap();
    repo.link(".codex", &repo.tmp);
    assert_refused(&repo.finish(options), "no link is followed");
    assert_eq!(repo.tmp.read_dir().unwrap().count(), 0);
}

#[test]
fn only_the_user_widens_a_sandbox_or_names_a_command() {
    let repo = Repo::new();
    for (layer, cause) in [
        (json!({"execution": {"sandbox": "danger-full-access"}}), "execution.sandbox: is wider than workspace-write"),
        (json!({"coder": {"command": ["true"]}}), "coder.command: can be set only"),
    ] {
        assert_refused(&repo.finish(layer.clone()), cause);
        let config = repo.write(format!("{SHELF}/config.json"), layer.to_string());
        assert_refused(&repo.finish(json!({})), cause);
        std::fs::remove_file(config).unwrap();
    }
    repo.write(format!("{SHELF}/config.json"), r#"{"verify": ["true"]}"#);
    // Permission to probe with a command is not permission to run it on what coders have written.
    repo.run(&["allow", "command", "true"]).success();
    assert_refused(&repo.finish(json!({})), "waitfold allow verify true");
    repo.run(&["allow", "verify", "true"]).success();
    repo.done("echo > c.txt");
}

#[test]
fn verify_and_extra_config_wait_for_the_users_permission() {
    let repo = Repo::new();
    repo.write(CONFIG, "squad.review_window = 0");
    repo.script("../bin/codex", r#"echo "$@" > arguments"#);
    let serve = || repo.cli(&["serve"]).env("PATH", format!("{}/bin:/usr/bin:/bin", repo.root.display()));
    let options = json!({"wait": true, "verify": ["grep", "-e", "--config=a=1", "arguments"], "coder": {"extra_config": ["a=1"]}});
    let start = json!({"cwd": ".", "query": "Work", "options": options});
    let mut mute = Mcp::start(serve(), Handshake::Initialize, json!({}));
    assert_refused(&mute.call("squad_start", start.clone()), "waitfold allow verify grep");

    let mut mcp = Mcp::start(serve(), Handshake::Initialize, json!({"elicitation": {}}));
    let call = mcp.begin("squad_start", start);
    let question = mcp.message(|message| message["method"] == "elicitation/create");
    let asked = question["params"]["message"].as_str().unwrap();
    assert!(asked.contains("run grep") && asked.contains("run codex --config 'a=1'"), "{asked}");
    assert!(asked.contains("outside its sandbox") && asked.contains("any code that its coders write"), "{asked}");
    assert_eq!(repo.squad(&["list"]), json!({"runs": []}));
    mcp.send(json!({"id": question["id"], "result": {"action": "accept", "content": {"allow": "once"}}}));
    assert_ends(&mcp.result(call), "done", &["It passes"]);
}

#[test]
fn a_coder_does_not_inherit_the_stores_login() {
    let repo = Repo(Repo::new().0.with_env("WAITFOLD_NATS_AUTH", "s3cret"));
    repo.done(r#"test -z "${WAITFOLD_NATS_AUTH-}"; echo work > new.txt"#);
}
