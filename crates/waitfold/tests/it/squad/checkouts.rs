//! Checkouts that are more or less than their files: each gives the right patch, or a refusal.

use super::*;

/// Its submodule `lib` is a copy of itself.
fn with_submodule() -> Repo {
    let repo = Repo::new();
    repo.git(&["clone", "-q", ".", "../lib"]);
    repo.git(&["-c", "protocol.file.allow=always", "submodule", "-q", "add", "../lib", "lib"]);
    repo.git(&["commit", "-qm", "Second"]);
    repo
}

#[track_caller]
fn assert_unseen(repo: &Repo, script: &str, path: &str) {
    assert_ends(&repo.finish(repo.tasks(&[("a", script)])), "failed", &["would write over", path]);
}

#[test]
fn coders_and_verify_see_a_submodules_files_and_can_change_them() {
    let repo = with_submodule();
    repo.append("lib/a.txt", "uncommitted\n");
    repo.write("lib/private.log", "");
    let script =
        "[ ! -e lib/private.log ]; [ -z $(git status --porcelain) ]; perl -pi -e s/1/one/ lib/a.txt; echo > lib/new";
    let reply = repo.finish(with(repo.tasks(&[("a", script)]), json!({"verify": ["test", "-f", "lib/b.txt"]})));
    assert_ends(&reply, "done", &["2 paths: M lib/a.txt, A lib/new"]);
    assert_eq!(repo.squad(&["apply", "--write", &id(&reply)])["applied"], true);
    assert_eq!(repo.read("lib/a.txt"), "one\n2\n3\n4\na.txt\n6\n7\n8\n9\nuncommitted\n");
    assert_eq!(repo.git(&["-C", "lib", "status", "--porcelain"]), " M a.txt\n?? new\n");
}

#[test]
fn nothing_is_written_into_a_repository_that_the_coder_has_not_seen() {
    let repo = with_submodule();
    repo.git(&["submodule", "-q", "deinit", "lib"]);
    repo.git(&["init", "-q", "inner"]);
    assert_unseen(&repo, "mkdir lib; echo > lib/a.txt", "lib/a.txt");
    assert_unseen(&repo, "echo > lib", "lib");
    assert_unseen(&repo, "mkdir inner; echo > inner/new", "inner/new");
    repo.done("echo > library; echo > inner.txt");
}

#[test]
fn a_file_that_a_sparse_checkout_leaves_out_is_not_replaced() {
    let repo = Repo::new();
    repo.git(&["sparse-checkout", "set", "--sparse-index", "web"]);
    assert_unseen(&repo, "mkdir api; echo more >> api/go.mod", "api/go.mod");
    assert_unseen(&repo, "echo > api", "api");
    let run = repo.done("mkdir api; echo > api/new; echo more >> web/package.json");

    // The same name has since become that of a file which is left out.
    repo.write("api/new", "the user's\n");
    for words in [&["add", "--sparse", "api/new"][..], &["commit", "-qm", "Second"], &["sparse-checkout", "reapply"]] {
        repo.git(words);
    }
    assert_says(&repo.squad(&["apply", "--write", &run]), &["Not applied", "would write over", "api/new"]);
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_filtered_file_is_patched_as_the_user_sees_it() {
    let repo = Repo::new();
    for key in ["filter.rot.clean", "filter.rot.smudge"] {
        repo.git(&["config", key, "tr a-z n-za-m"]);
    }
    repo.write(".gitattributes", "*.big filter=rot\n");
    repo.write("data.big", "plain\n");
    repo.git(&["add", "."]);
    repo.git(&["commit", "-qm", "Second"]);
    let run = repo.done("grep -q plain data.big; echo more >> data.big");
    assert_says(&repo.squad(&["apply", "--write", &run]), &["1 path: M data.big"]);
    assert_eq!(repo.read("data.big"), "plain\nmore\n");
}

#[test]
fn a_coders_ignored_files_are_named_and_the_small_ones_kept() {
    let repo = Repo::new();
    let script = "mkdir out build.log; echo findings > out/report.log; head -c 9437184 /dev/zero > build.log/big";
    let reply = repo.finish(repo.tasks(&[("a", script)]));
    assert_ends(&reply, "no_changes", &["git ignores it: build.log/, out/"]);
    let kept = repo.read(repo.file_of(&id(&reply), "ignored-a.diff"));
    assert!(kept.contains("+findings") && !kept.contains("big"), "{kept}");
}

#[test]
fn a_file_that_is_moved_to_an_ignored_name_is_not_deleted() {
    let repo = Repo::new();
    let text = repo.read("api/go.mod");
    let script = "mv api/go.mod api/go.log; cp b.txt b.log; mv b.txt c.txt; echo more >> c.txt";
    let reply = repo.finish(repo.tasks(&[("a", script)]));
    assert_ends(&reply, "done", &["A api/go.log, D api/go.mod, D b.txt, A c.txt. Left out, as git ignores it: b.log"]);
    assert_eq!(repo.squad(&["apply", "--write", &id(&reply)])["applied"], true);
    assert_eq!(repo.read("api/go.log"), text);
}
