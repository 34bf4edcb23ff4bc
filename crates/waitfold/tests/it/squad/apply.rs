//! From worktrees to one patch, and from that to the checkout.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn every_kind_of_change_reaches_a_dirty_checkout_and_only_on_apply() {
    let repo = Repo::new();
    repo.append("a.txt", "uncommitted\n");
    repo.write("staged é.txt", "staged\r\n");
    repo.git(&["add", "staged é.txt"]);
    let secret = repo.write("untracked.txt", "mine\n");
    std::fs::set_permissions(&secret, PermissionsExt::from_mode(0o600)).unwrap();
    repo.write("ignored.log", "");
    let before = repo.contents();
    let reply = repo.finish(repo.tasks(&[
        (
            "one",
            "grep -q uncommitted a.txt; [ ! -e ignored.log ]; sed -i s/1/one/ a.txt; mv b.txt c.txt; echo x > x.log",
        ),
        (
            "two",
            r"[ -z $(git status --porcelain) ]; git log | grep -q First; printf '\0\377' > new.bin; ln -s a.txt link",
        ),
        (
            "three",
            "sed -i s/9/nine/ b.txt; rm README.md; chmod +x api/go.mod; echo more | tee -a untracked.txt st*.txt",
        ),
    ]));
    assert_ends(&reply, "done", &["9 paths"]);
    let (run, patch) = (id(&reply), repo.read(repo.file_of(&id(&reply), "patch.diff")));
    assert!(["GIT binary patch", "rename to c.txt", "new mode 100755"].iter().all(|part| patch.contains(part)));
    assert!(!patch.contains("+uncommitted") && !patch.contains("x.log") && !patch.contains(".codex"), "{patch}");
    assert_has(&repo.squad(&["apply", &run]), json!({"applied": false, "would_apply": true}));
    assert_eq!(repo.contents(), before);

    repo.write("a.txt", repo.read("a.txt").replace('3', "since"));
    assert_eq!(repo.squad(&["apply", "--write", &run])["applied"], true);
    assert_eq!(repo.read("a.txt"), "one\n2\nsince\n4\na.txt\n6\n7\n8\n9\nuncommitted\n");
    assert_eq!(repo.read("c.txt"), "1\n2\n3\n4\nb.txt\n6\n7\n8\nnine\n");
    assert_eq!([repo.read("staged é.txt"), repo.read("untracked.txt")], ["staged\r\nmore\n", "mine\nmore\n"]);
    assert_eq!(std::fs::read(repo.path("new.bin")).unwrap(), [0, 255]);
    assert!(repo.path("link").is_symlink() && !repo.path("b.txt").exists() && !repo.path("README.md").exists());
    let mode = |path| repo.path(path).metadata().unwrap().permissions().mode();
    assert_eq!((mode("untracked.txt") & 0o777, mode("api/go.mod") & 0o100), (0o600, 0o100));
    assert_eq!(repo.git(&["diff", "--cached", "--numstat"]).lines().count(), 1);
    assert_says(&repo.squad(&["apply", "--write", &run]), &["applied before"]);
}

#[test]
fn coders_that_change_one_line_conflict_by_name() {
    let repo = Repo::new();
    let tasks = [("a", "sed -i s/1/A/ a.txt"), ("b", "echo b > b.txt"), ("c", "sed -i s/1/C/ a.txt")];
    let reply = repo.finish(repo.tasks(&tasks));
    assert_ends(&reply, "conflict", &["c conflicts with a in: a.txt"]);
    assert!(repo.read(repo.file_of(&id(&reply), "task-c.diff")).contains("+C"));
    assert_refused(&repo.squad(&["apply", "--write", &id(&reply)]), "the run is conflict");
}

#[test]
fn a_patch_that_does_not_fit_changes_nothing() {
    let repo = Repo::new();
    let edits = "sed -i s/1/coder/ a.txt b.txt; rm README.md; mkdir -p new/sub z; echo > new/sub/f";
    let run = repo.done(&format!("{edits}; head -c 9000000 /dev/zero > z/big"));
    let refused = |apply: Run, cause: &str| {
        let before = repo.contents();
        let reply = apply.run().exits(1).json();
        assert_has(&reply, json!({"applied": false, "state": "done", "next_action": "inspect"}));
        assert_says(&reply, &[cause]);
        assert_eq!(repo.contents(), before);
    };
    let (dry, real) = (["squad", "apply", &run], ["squad", "apply", "--write", &run]);
    repo.write("b.txt", repo.read("b.txt").replace('1', "user"));
    refused(repo.cli(&real), "conflicts with the checkout in: b.txt");
    repo.git(&["checkout", "b.txt"]);
    repo.write("z", "a file where the patch needs a folder");
    refused(repo.cli(&dry), "z is in the way");
    repo.link("z", &repo.tmp);
    refused(repo.cli(&real), "z is in the way");
    std::fs::remove_file(repo.path("z")).unwrap();
    // As on a full disk, there is no room for the last file.
    let limited = repo.program("sh").args(["-c", "ulimit -f 8000; exec \"$@\"", "sh", BINARY]).args(real);
    refused(limited, "git checkout-index failed");
    assert_eq!(repo.cli(&real).run().json()["applied"], true);
}

#[test]
fn a_file_and_a_folder_can_change_places() {
    let repo = Repo::new();
    let run = repo.done("rm -r a.txt api; mkdir a.txt; echo in > a.txt/f; echo file > api");
    assert_eq!(repo.squad(&["apply", "--write", &run])["applied"], true);
    assert_eq!([repo.read("a.txt/f"), repo.read("api")], ["in\n", "file\n"]);
}

#[test]
fn what_is_private_stays_so_when_it_is_renamed() {
    let repo = Repo::new();
    repo.program("chmod").args(["go=", "api", "api/go.mod"]).run().success();
    let run = repo.done("mv api/go.mod api/moved");
    assert_eq!(repo.squad(&["apply", "--write", &run])["applied"], true);
    assert_eq!(
        ["api", "api/moved"].map(|path| repo.path(path).metadata().unwrap().permissions().mode() & 0o77),
        [0, 0]
    );
}

#[test]
fn line_ends_stay_as_they_are_and_a_repository_needs_no_commit() {
    let repo = Repo::new();
    std::fs::remove_dir_all(repo.path(".git")).unwrap();
    repo.git(&["init", "-q", "--object-format=sha256"]);
    repo.write("../home/.gitconfig", "[core]\nautocrlf = true\nexcludesFile = ~/ignored\n");
    repo.write("../home/ignored", "*.swp\n");
    repo.write(".gitattributes", "* text=auto\n");
    repo.write("a.txt", "a\r\nb\n");
    let run = repo.done(r"printf 'c \r\n' >> a.txt; echo > a.swp");
    assert_says(&repo.squad(&["apply", "--write", &run]), &["1 path: M a.txt"]);
    assert_eq!(repo.read("a.txt"), "a\r\nb\nc \r\n");
}

#[test]
fn verify_runs_on_the_merged_work() {
    let repo = Repo::new();
    let verify = |script| {
        let tasks = repo.tasks(&[("a", "echo > c.txt"), ("b", "echo > d.txt")]);
        repo.finish(with(tasks, json!({"verify": ["sh", "-c", script]})))
    };
    let passed = verify("cat c.txt d.txt > built");
    assert_ends(&passed, "done", &["2 paths", "It passes"]);
    assert!(!repo.file_of(&id(&passed), "unverified.diff").exists());
    let failed = verify("echo 3 tests failed; exit 4");
    assert_ends(&failed, "failed", &["verify exited with 4: 3 tests failed"]);
    assert!(repo.file_of(&id(&failed), "unverified.diff").exists());
    let noisy =
        verify("printf 'cart.c:%d:1: error: %0200d\\n' 1 0 2 0 3 0 4 0 5 0; seq -f 'test %g ... ok' 300; exit 1");
    assert_ends(&noisy, "failed", &["cart.c:1:1: error", "cart.c:5:1: error", ".log)"]);
}
