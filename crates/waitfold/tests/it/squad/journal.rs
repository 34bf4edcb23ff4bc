//! An apply that is killed, interrupted or fails while it writes.

use super::*;
use crate::kills::{RENAME, is_killed_at, with_fault};

/// The journal's own rename comes first, so at this one `a.txt` has been written and `b.txt` has not.
const AFTER_A: usize = 3;
const BOTH: &str = "perl -pi -e s/1/coder/ a.txt b.txt";

fn apply(run: &str) -> [&str; 4] {
    ["squad", "apply", "--write", run]
}

/// A run whose patch has each kind of change, for a checkout with private files and an uncommitted edit.
fn every_kind(repo: &Repo) -> String {
    repo.link("link", "a.txt");
    repo.program("chmod").args(["go=", "a.txt", "api", "web/src", "web/src/app.js"]).run().success();
    let run = repo.done(
        "perl -pi -e s/1/coder/ a.txt; chmod +x web/package.json; mv web/src/app.js moved; ln -sfn moved link
         rm -r b.txt api README.md; mkdir -p b.txt/deep; echo in > b.txt/deep/f; echo file > api",
    );
    repo.append("a.txt", "uncommitted\n");
    run
}

#[test]
fn the_next_command_undoes_an_apply_that_is_killed_at_any_step() {
    let repo = Repo::new();
    let run = every_kind(&repo);
    let before = repo.contents();
    let next = [&["status", &run][..], &["list"], &["apply", &run]];
    let mut partial = 0;
    for calls in ["fchmod", "mkdirat", "symlinkat", RENAME] {
        // The patch uses each of the others at least once, and the last round ends with an apply that is not killed.
        for nth in 1..=if calls == RENAME { usize::MAX } else { 1 } {
            if !is_killed_at(&repo, calls, nth, &apply(&run)) {
                assert_eq!(calls, RENAME);
                break;
            }
            partial += usize::from(repo.contents() != before);
            repo.cli(&["squad"]).args(next[nth % next.len()]).run().success();
            assert_eq!(repo.contents(), before, "{calls} {nth}");
            assert_eq!(repo.workshop("").read_dir().unwrap().count(), 1);
        }
    }
    assert!(partial >= 10, "{partial}");
    assert_eq!(repo.read("b.txt/deep/f"), "in\n");
    assert!(repo.read("a.txt").starts_with("coder") && repo.read("a.txt").ends_with("uncommitted\n"));
    assert!(!repo.path("web/src").exists());
}

#[test]
fn an_undo_can_be_killed_too() {
    let repo = Repo::new();
    let run = every_kind(&repo);
    let before = repo.contents();
    assert!(is_killed_at(&repo, RENAME, 9, &apply(&run)));
    for _ in 0..3 {
        assert!(is_killed_at(&repo, RENAME, 2, &["squad", "list"]));
    }
    repo.mcp().call("squad_status", json!({"run_id": run}));
    assert_eq!(repo.contents(), before);
}

#[test]
fn an_apply_that_is_killed_after_its_last_step_counts_as_applied() {
    let repo = Repo::new();
    let run = repo.done(BOTH);
    // It first writes to the store, and syncs that, when the checkout is complete. The journal is synced before.
    assert!(is_killed_at(&repo, "fsync", 2, &apply(&run)));
    assert_says(&repo.squad(&["apply", "--write", &run]), &["has this patch already"]);
    assert!(repo.read("b.txt").starts_with("coder"));
}

#[test]
fn an_edit_made_after_the_kill_is_kept_and_named() {
    let repo = Repo::new();
    let run = repo.done(BOTH);
    let old = repo.read("a.txt");
    assert!(is_killed_at(&repo, RENAME, AFTER_A, &apply(&run)));
    repo.append("a.txt", "after the kill\n");
    let edited = repo.read("a.txt");
    assert!(edited.starts_with("coder"));

    assert_refused(&repo.squad(&["status", &run]), "changed since: a.txt");
    assert_eq!(repo.read("a.txt"), edited);
    let kept = repo.program("sh").args(["-c", "cat undone-*/*/old/a.txt"]).cwd(repo.workshop(&run));
    assert_eq!(kept.run().success().stdout, old);
    assert_eq!(repo.squad(&["apply", "--write", &run])["applied"], true);
    assert_eq!(repo.read("a.txt"), edited);
    assert!(repo.read("b.txt").starts_with("coder"));
}

#[test]
fn an_undo_follows_no_link() {
    let repo = Repo::new();
    let run = repo.done("echo new > api/go.mod; echo new > b.txt");
    assert!(is_killed_at(&repo, RENAME, AFTER_A, &apply(&run)));
    repo.rename("api", "../outside");
    repo.link("api", "../outside");
    assert_refused(&repo.squad(&["list"]), "changed since: api/go.mod");
    assert_eq!(repo.read("../outside/go.mod"), "new\n");
}

#[test]
fn a_write_that_fails_is_undone_at_once() {
    let repo = Repo::new();
    let run = every_kind(&repo);
    let before = repo.contents();
    let reply = with_fault(&repo, RENAME, "error=ENOSPC", 8, &apply(&run)).exits(1).json();
    assert_says(&reply, &["Not applied", "No space left"]);
    assert_eq!(repo.contents(), before);
}

#[test]
fn ctrl_c_lets_an_apply_finish_with_its_modes() {
    let repo = Repo::new();
    repo.program("chmod").args(["600", "a.txt", "b.txt"]).run().success();
    let run = repo.done(BOTH);
    assert_eq!(with_fault(&repo, RENAME, "signal=INT", AFTER_A, &apply(&run)).success().json()["applied"], true);
    assert!(repo.read("b.txt").starts_with("coder"));
    assert_eq!(repo.program("stat").args(["-c", "%a", "a.txt", "b.txt"]).run().stdout, "600\n600\n");
}
