//! Going on from an earlier run's work.

use super::*;

impl Repo {
    fn revise(&self, earlier: &Value, task: &str, script: &str) -> Value {
        self.write(format!("../home/{task}.sh"), script);
        self.starter("Mend it", json!({"revise": id(earlier), "wait": true})).run().json()
    }

    fn verify_again(&self, earlier: &Value, options: Value) -> Value {
        self.starter("", with(json!({"revise": id(earlier), "verify_only": true, "wait": true}), options)).run().json()
    }
}

#[test]
fn a_revision_starts_from_the_failed_work_and_the_checkout_as_it_is_now() {
    let repo = Repo::new();
    let verify = json!({"verify": ["sh", "-c", "grep -q right a.txt || { echo 'error: a.txt is wrong'; exit 1; }"]});
    let failed = repo.finish(with(repo.tasks(&[("a", "echo wrong > a.txt; echo kept > new.txt")]), verify));
    assert_ends(&failed, "failed", &[]);
    repo.write("b.txt", "the user's edit\n");
    let mended = repo.revise(&failed, "a", "grep -q user b.txt; perl -pi -e s/wrong/right/ a.txt");
    assert_ends(&mended, "done", &["2 paths: M a.txt, A new.txt", "It passes"]);
    for told in ["Mend it", "It was asked: Do the work", "error: a.txt is wrong"] {
        assert!(repo.prompt("a").contains(told), "{}", repo.prompt("a"));
    }
    // The earlier run's objects are not needed.
    std::fs::remove_dir_all(repo.workshop(&id(&failed)).join("git")).unwrap();
    assert_has(&repo.squad(&["apply", &id(&mended), "--write"]), json!({"applied": true}));
    assert_eq!(["a.txt", "new.txt", "b.txt"].map(|path| repo.read(path)), ["right\n", "kept\n", "the user's edit\n"]);
}

#[test]
fn a_revision_must_resolve_the_conflicts_of_the_earlier_tasks() {
    let repo = Repo::new();
    let conflict = repo.finish(repo.tasks(&[("a", "echo one > a.txt"), ("b", "echo two > a.txt; echo two > b.txt")]));
    assert_ends(&conflict, "conflict", &[]);
    assert_refused(&repo.verify_again(&conflict, json!({"verify": ["true"]})), "revise it instead");
    assert_ends(&repo.revise(&conflict, "single", "true"), "conflict", &["conflicts in: a.txt"]);
    assert!(repo.prompt("single").contains("Resolve the conflicts in: a.txt"));
    let resolved = repo.revise(&conflict, "single", "grep -q one a.txt; grep -q two a.txt; echo both > a.txt");
    assert_ends(&resolved, "done", &["M a.txt, M b.txt"]);
}

#[test]
fn rejected_work_does_not_get_through_as_a_revision() {
    let repo = Repo::new();
    repo.write("../home/a.sh", "echo new > web/new.js; echo new > a.txt");
    let rejected = repo.finish(json!({"tasks": [{"name": "a", "scope": ["web"]}]}));
    assert_ends(&repo.revise(&rejected, "a", "true"), "failed", &["outside the scope of every task: a.txt"]);
    assert_ends(&repo.revise(&rejected, "a", "git checkout -q HEAD a.txt"), "done", &["1 path: A web/new.js"]);

    let unsafe_work = repo.finish(repo.tasks(&[("a", "echo '{}' > .mcp.json")]));
    assert_ends(&repo.revise(&unsafe_work, "a", "true"), "failed", &["config of git or of a host"]);
}

#[test]
fn work_is_verified_again_with_no_coder() {
    let repo = Repo::new();
    repo.write("needed.log", "");
    let coder = "echo new > a.txt; echo ran >> ~/runs";
    let failed = repo.finish(with(repo.tasks(&[("a", coder)]), json!({"verify": ["cat", "needed.log"]})));
    assert_ends(&repo.verify_again(&failed, json!({"verify": ["false"]})), "failed", &["fails false"]);
    repo.write(".worktreeinclude", "needed.log\n");
    assert_ends(&repo.verify_again(&failed, json!({})), "done", &["1 path: M a.txt", "It passes cat needed.log"]);
    assert_eq!(repo.read("../home/runs"), "ran\n");

    repo.write("a.txt", "the user's own\n");
    assert_ends(&repo.verify_again(&failed, json!({})), "conflict", &["a.txt"]);
}

#[test]
fn a_revision_passes_the_gate_again_and_needs_a_run_that_has_ended() {
    let repo = Repo::new();
    let failed = repo.finish(with(repo.tasks(&[("a", "echo new > a.txt")]), json!({"verify": ["false"]})));
    let call = json!({"cwd": repo.project, "query": "Mend it", "options": {"revise": id(&failed)}});
    assert_refused(&repo.mcp().call("squad_start", call), "waitfold allow verify false");
    let live = json!({"run_id": repo.start(repo.tasks(&[("b", HELD)]))});
    assert_refused(&repo.revise(&live, "a", "true"), "wait for its end");
    repo.release();
}
