//! Names that differ only in letter case.
//!
//! These tests hold on any volume. To run them on one that ignores case, name a folder on it in `WAITFOLD_TEST_VOLUME`.

use super::*;
use crate::kills::{RENAME, is_killed_at};

/// A repository whose checkout and worktrees are on the volume under test, until the folder is dropped.
fn repo() -> (Repo, tempfile::TempDir) {
    let Repo(mut sandbox) = Repo::new();
    let volume = std::env::var_os("WAITFOLD_TEST_VOLUME").map_or(sandbox.root.clone(), PathBuf::from);
    let folder = tempfile::tempdir_in(volume).unwrap();
    let top = folder.path().canonicalize().unwrap();
    sandbox.project = top.join("project");
    let repo = Repo(sandbox.with_env("XDG_DATA_HOME", top.join("data")));
    for path in ["Foo.ts", "Src/Deep/a.ts", "Src/b.ts", "Src/kept.log"] {
        repo.write(path, format!("{path}\n{LINES}"));
    }
    repo.write(".gitignore", "*.log\n");
    for words in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "First"]] {
        repo.git(words);
    }
    (repo, folder)
}

fn done(repo: &Repo, script: &str) -> String {
    repo.write(repo.home.join("single.sh"), script);
    let reply = repo.finish(json!({}));
    assert_ends(&reply, "done", &[]);
    id(&reply)
}

fn names(repo: &Repo) -> String {
    repo.program("sh").args(["-c", "find . -name '*.ts' | sort | xargs"]).run().success().stdout
}

const RENAMES: &str = "mv Foo.ts x; mv x foo.ts; mv Src x; mv x src; echo more >> src/b.ts";
const RENAMED: &str = "./foo.ts ./src/Deep/a.ts ./src/b.ts\n";

#[test]
fn a_rename_of_case_reaches_the_patch_and_the_checkout() {
    let (repo, _folder) = repo();
    let run = done(&repo, RENAMES);
    let patch = repo.read(repo.file_of(&run, "patch.diff"));
    for name in ["foo.ts", "src/Deep/a.ts", "src/b.ts"] {
        assert!(patch.contains(&format!("rename to {name}\n")), "{patch}");
    }
    assert_has(&repo.squad(&["apply", "--write"]), json!({"applied": true}));
    assert_eq!(names(&repo), RENAMED);
    assert_eq!(repo.read("src/b.ts"), format!("Src/b.ts\n{LINES}more\n"));
    assert!(repo.path("Src/kept.log").exists());
    assert_says(&repo.squad(&["apply", "--write"]), &["has this patch already"]);
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs strace")]
#[test]
fn a_rename_of_case_is_undone_after_a_kill_at_any_step() {
    let (repo, _folder) = repo();
    let run = done(&repo, RENAMES);
    let before = repo.contents();
    let mut nth = 1;
    while is_killed_at(&repo, RENAME, nth, &["squad", "apply", "--write", &run]) {
        repo.run(&["squad", "list"]).success();
        assert_eq!(repo.contents(), before, "{nth}");
        nth += 1;
    }
    assert!(nth > 4, "{nth}");
    assert_eq!(names(&repo), RENAMED);
}

#[test]
fn a_folder_that_git_spells_otherwise_is_in_the_snapshot() {
    let (repo, _folder) = repo();
    repo.rename("Src", "x");
    repo.rename("x", "src");
    done(&repo, "[ $(ls -d ?rc) = src ]; echo more >> src/Deep/a.ts; echo new > src/c.ts");
    assert_says(&repo.squad(&["apply", "--write"]), &["2 paths: M src/Deep/a.ts, A src/c.ts"]);
    assert_eq!(names(&repo), "./Foo.ts ./src/Deep/a.ts ./src/b.ts ./src/c.ts\n");
}

#[test]
fn a_new_file_never_replaces_one_of_another_spelling() {
    let (repo, _folder) = repo();
    done(&repo, "echo coder > new.ts");
    repo.write("NEW.ts", "user\n");
    let has_room = !repo.path("new.ts").exists();
    assert_eq!(repo.squad(&["apply"])["would_apply"], has_room);
    assert_eq!(repo.squad(&["apply", "--write"])["applied"], has_room);
    assert_eq!(repo.read("NEW.ts"), "user\n");
}
