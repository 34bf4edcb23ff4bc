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
            "grep -q uncommitted a.txt; [ ! -e ignored.log ]; perl -pi -e s/1/one/ a.txt; mv b.txt c.txt; echo x > x.log",
        ),
        (
            "two",
            r"[ -z $(git status --porcelain) ]; git log | grep -q First; printf '\0\377' > new.bin; ln -s a.txt link",
        ),
        (
            "three",
            "perl -pi -e s/9/nine/ b.txt; rm README.md; chmod +x api/go.mod; echo more | tee -a untracked.txt st*.txt",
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
    assert_says(&repo.squad(&["apply", "--write", &run]), &["has this patch already"]);
}

#[test]
fn coders_that_change_one_line_conflict_by_name() {
    let repo = Repo::new();
    let tasks = [("a", "perl -pi -e s/1/A/ a.txt"), ("b", "echo b > b.txt"), ("c", "perl -pi -e s/1/C/ a.txt")];
    let reply = repo.finish(repo.tasks(&tasks));
    assert_ends(&reply, "conflict", &["c conflicts with a in: a.txt"]);
    assert!(repo.read(repo.file_of(&id(&reply), "task-c.diff")).contains("+C"));
    assert_refused(&repo.squad(&["apply", "--write", &id(&reply)]), "the run is conflict");
}

#[test]
fn a_patch_that_does_not_fit_changes_nothing() {
    let repo = Repo::new();
    let edits = "perl -pi -e s/1/coder/ a.txt b.txt; rm README.md; mkdir -p new/sub z; echo > new/sub/f";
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

#[test]
fn the_files_tell_whether_a_patch_is_applied() {
    let repo = Repo::new();
    let run =
        repo.done("perl -pi -e s/1/coder/ a.txt; mv b.txt c.txt; rm README.md; echo new > d.txt; chmod +x api/go.mod");
    let apply = || repo.run(&["squad", "apply", "--write", &run]).success().json();
    assert_has(&apply(), json!({"applied": true, "dry_run": false}));
    let applied = repo.contents();
    let again = apply();
    assert_has(&again, json!({"applied": false, "next_action": "none"}));
    assert_says(&again, &["has this patch already"]);
    assert_eq!(repo.contents(), applied);

    let files = || repo.git(&["status", "--porcelain"]) + &repo.read("a.txt") + &repo.read("c.txt");
    let whole = files();
    for revert in [
        "git checkout a.txt",
        "git checkout README.md",
        "git checkout b.txt",
        "mv c.txt b.txt",
        "rm d.txt; chmod -x api/go.mod",
        "git checkout .; git clean -f",
    ] {
        repo.program("sh").args(["-ec", revert]).run().success();
        let dry = repo.squad(&["apply", &run]);
        assert_has(&dry, json!({"would_apply": true, "dry_run": true, "next_action": "apply"}));
        assert_eq!(apply()["applied"], true, "{revert}");
        assert_eq!(files(), whole, "{revert}");
    }

    // Without the snapshot, the patch itself shows that it is there.
    std::fs::remove_dir_all(repo.workshop(&run).join("git")).unwrap();
    assert_says(&apply(), &["has this patch already"]);
}

#[test]
fn a_conflict_names_the_way_to_markers_even_over_uncommitted_work() {
    let repo = Repo::new();
    repo.write("a.txt", "uncommitted\n");
    let run = repo.done("echo coder > a.txt; echo new > c.txt");
    repo.write("a.txt", "user\n");
    let refused = repo.run(&["squad", "apply", "--write"]).exits(1).json();
    assert!(refused["next_steps"][0].as_str().unwrap().ends_with(&format!("apply {run} --write --markers")));
    assert_has(&repo.squad(&["apply", "--markers"]), json!({"applied": false, "would_apply": false}));
    assert_eq!(repo.read("a.txt"), "user\n");

    let marked = repo.run(&["squad", "apply", "--write", "--markers"]).exits(1).json();
    assert_has(&marked, json!({"applied": true, "next_action": "inspect"}));
    assert_says(&marked, &["resolve by hand: a.txt"]);
    assert_eq!(repo.read("a.txt"), "<<<<<<< checkout\nuser\n=======\ncoder\n>>>>>>> squad\n");
    assert_eq!(repo.read("c.txt"), "new\n");
}

#[test]
fn a_conflict_in_a_binary_file_never_passes_for_applied() {
    let repo = Repo::new();
    repo.write("logo", "\0old");
    repo.done(r"printf '\0coder' > logo");
    repo.write("logo", "\0user");
    assert_says(&repo.run(&["squad", "apply", "--write", "--markers"]).exits(1).json(), &["no markers can go: logo"]);
    assert_eq!(repo.read("logo"), "\0user");
}

#[test]
fn unverified_work_is_applied_only_if_asked_for() {
    let repo = Repo::new();
    let run = id(&repo.finish(with(repo.tasks(&[("a", "echo new > c.txt")]), json!({"verify": ["false"]}))));
    assert_refused(&repo.squad(&["apply", "--write"]), "has not passed verify");
    let options = json!({"unverified": true});
    assert_eq!(repo.mcp().call("squad_apply", json!({"run_id": run, "options": options}))["would_apply"], true);
    let reply = repo.run(&["squad", "apply", "--write", "--unverified"]).success().json();
    assert_has(&reply, json!({"run_id": run, "applied": true, "state": "failed", "next_action": "none"}));
    assert_says(&reply, &["has not passed verify"]);
    assert_eq!(repo.read("c.txt"), "new\n");
    repo.append(repo.file_of(&run, "unverified.diff"), "\n");
    assert_refused(&repo.squad(&["apply", "--unverified"]), "has been altered");

    repo.finish(repo.tasks(&[("a", "echo new > d.txt; false")]));
    assert_refused(&repo.squad(&["apply", "--unverified"]), "has no merged patch");
}
