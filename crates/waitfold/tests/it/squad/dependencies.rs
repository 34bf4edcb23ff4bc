//! What a worktree has of the checkout's ignored files.

use super::*;

const MODES: [&str; 2] = ["auto", "copy"];

/// With a workspace package that is linked both ways, and a script that names the checkout.
fn with_node_modules() -> Repo {
    let repo = Repo::new();
    repo.write(".gitignore", "node_modules/\n.env*\n*.log\n");
    repo.write("node_modules/left-pad/index.js", "padded\n");
    repo.write("web/node_modules/own/index.js", "own\n");
    repo.link("node_modules/@app/relative", "../../web");
    repo.link("node_modules/absolute", repo.path("web"));
    repo.write("../sibling/index.js", "sibling\n");
    repo.link("node_modules/sibling", "../../sibling");
    repo.script("node_modules/.bin/show", &format!("cat {}/web/src/app.js", repo.project.display()));
    repo.write(".env", "SECRET=1\n");
    repo
}

#[test]
fn dependencies_lead_to_the_worktree_and_the_checkouts_own_cannot_be_changed() {
    for mode in MODES {
        let repo = with_node_modules();
        let before = repo.contents();
        let coder = "test ! -e .env; cat web/node_modules/own/index.js node_modules/sibling/index.js
            echo broken >> node_modules/left-pad/index.js; rm -r web/node_modules/own; touch node_modules/new
            echo patched > node_modules/absolute/src/app.js";
        let verify = "cat node_modules/left-pad/* node_modules/@app/relative/src/app.js node_modules/absolute/src/app.js \
            > ~/seen; node_modules/.bin/show >> ~/seen; echo broken > node_modules/left-pad/index.js";
        let options = json!({"dependencies": mode, "verify": ["sh", "-ec", verify]});
        let reply = repo.finish(with(repo.tasks(&[("a", coder)]), options));
        assert_ends(&reply, "done", &[]);
        assert_eq!(reply["summary"][0], "patch.diff changes 1 path: M web/src/app.js", "{mode}");
        assert_eq!(repo.read("../home/seen"), "padded\npatched\npatched\npatched\n", "{mode}");
        assert!(repo.prompt("a").contains("node_modules, web/node_modules"));
        assert_eq!(repo.contents(), before, "{mode}");
        let left = |name| repo.workshop(&id(&reply)).join(name).exists();
        until("the worktrees have gone", || !left("trees") && !left("layers"));
    }
}

#[test]
fn a_link_to_dependencies_stays_out_of_the_patch() {
    for mode in ["auto", "none"] {
        let repo = with_node_modules();
        let theirs = repo.path("node_modules");
        let coder = format!("ln -s {0} api/node_modules; ln -s {0} packages; ln -s a.txt own-link", theirs.display());
        let reply = repo.finish(with(repo.tasks(&[("a", &coder)]), json!({"dependencies": mode})));
        assert_ends(&reply, "done", &["1 path: A own-link.", "api/node_modules, packages"]);
    }
}

#[test]
fn only_what_is_named_of_the_other_ignored_files_comes_along_and_stays_out_of_the_patch() {
    for mode in MODES {
        let repo = with_node_modules();
        repo.append(".gitignore", "data/\n");
        repo.write(".env.production", "SECRET=2\n");
        repo.write("data/fixtures/one.json", "{}\n");
        repo.write("data/dump.sql", "private\n");
        repo.write(".worktreeinclude", "\u{feff}# For the tests\r\n.env\r\ndata/fixtures/\r\na.txt\r\n");
        let coder = "cat .env data/*/* > ~/seen; test ! -e .env.production; test ! -e data/dump.sql
            echo changed > .env; echo changed > data/fixtures/one.json; printf '!.env\\n!data\\n' > .gitignore";
        let reply = repo.finish(with(repo.tasks(&[("a", coder)]), json!({"dependencies": mode})));
        assert_eq!(reply["summary"][0], "patch.diff changes 1 path: M .gitignore", "{reply}");
        assert_eq!(repo.read("../home/seen"), "SECRET=1\n{}\n");
        assert_eq!(repo.read(".env") + &repo.read("data/fixtures/one.json"), "SECRET=1\n{}\n");
    }
}

#[test]
fn a_link_in_the_work_does_not_lead_the_dependencies_out_of_the_worktree() {
    let repo = with_node_modules();
    repo.write("../elsewhere/kept", "");
    let coder = format!("rm -r web; ln -s {}/elsewhere web", repo.root.display());
    let options = json!({"dependencies": "copy", "verify": ["true"]});
    assert_ends(&repo.finish(with(repo.tasks(&[("a", &coder)]), options)), "done", &[]);
    assert!(!repo.root.join("elsewhere/node_modules").exists());
}

#[test]
fn setup_runs_in_each_worktree_and_what_it_makes_is_not_the_coders_work() {
    let repo = with_node_modules();
    let setup = "echo made > generated.txt; echo locked >> b.txt; echo installed > node_modules/extra";
    let options = json!({"setup": ["sh", "-c", setup], "verify": ["cat", "generated.txt", "node_modules/extra"]});
    let reply = repo.finish(with(repo.tasks(&[("a", "cat node_modules/extra > a.txt")]), options));
    assert_has(&reply, json!({"state": "done"}));
    assert_eq!(reply["summary"][0], "patch.diff changes 1 path: M a.txt");
    assert_eq!(reply["summary"][1], "It passes cat …, which made changes that the patch lacks: b.txt");

    let failing = json!({"setup": ["sh", "-c", "echo 'error: no network'; exit 4"]});
    let reply = repo.finish(with(repo.tasks(&[("b", "touch ~/ran")]), failing));
    assert_ends(&reply, "failed", &["b.setup exited with 4", "error: no network"]);
    assert!(!repo.home.join("ran").exists());
}

#[test]
fn setup_is_gated_as_verify_is() {
    let repo = Repo::new();
    let call = json!({"cwd": repo.project, "query": "Work", "options": {"setup": ["touch", "ran"]}});
    assert_refused(&repo.mcp().call("squad_start", call), "waitfold allow verify touch ran");
    repo.write(format!("{SHELF}/config.json"), r#"{"setup": ["touch", "ran"]}"#);
    assert_refused(&repo.squad(&["start", "Work"]), "waitfold allow verify touch ran");
}

#[test]
fn a_finished_tasks_worktree_goes_at_once() {
    let repo = Repo::new();
    let id = repo.start(repo.tasks(&[("a", "echo new > a.txt"), ("b", HELD)]));
    repo.until_held("b");
    until("its patch is saved", || repo.file_of(&id, "task-a.diff").exists());
    until("its worktree has gone", || !repo.workshop(&id).join("trees/a").exists());
    repo.release();
    assert_ends(&repo.squad(&["status", &id, "--wait"]), "done", &[]);
}
