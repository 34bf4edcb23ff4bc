//! `verify` tests the patch, or says that it cannot.

use super::*;

const BROKEN: &str = "echo 'VALUE = 2' > src/shop/__init__.py";
const CHECK: &str = "import shop; assert shop.VALUE == 1, 'the value is wrong'";
/// What setuptools installs for a package whose folder cannot simply be added to the path.
const FINDER: &str = "import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == 'shop':
            return importlib.util.spec_from_file_location(name, 'CHECKOUT/src/shop/__init__.py')
sys.meta_path.append(Finder)";

/// A Python project with an environment at `place`, and that environment's folder of packages.
fn python_project(place: &str) -> (Repo, PathBuf) {
    let repo = Repo::new();
    repo.write("pyproject.toml", "");
    repo.write(".gitignore", ".venv\n__pycache__\n");
    repo.write("src/shop/__init__.py", "VALUE = 1\n");
    repo.program("python3").args(["-m", "venv", "--without-pip", place]).run().success();
    let python = repo.program(repo.path(place).join("bin/python"));
    let packages = python.args(["-c", "import site; print(site.getsitepackages()[0])"]).run().stdout;
    (repo, packages.trim().into())
}

#[test]
fn an_editable_install_leads_to_the_patch() {
    if skip::unless_installed("python3").is_none() {
        return;
    }
    let ways = [(".venv", "auto"), ("../env", "copy"), ("../env", "none")];
    for ((place, mode), uses_finder) in ways.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        let (repo, packages) = python_project(place);
        let checkout = repo.project.display().to_string();
        repo.write(packages.join("shop_finder.py"), FINDER.replace("CHECKOUT", &checkout));
        repo.write(
            packages.join("shop.pth"),
            if uses_finder { "import shop_finder".into() } else { checkout + "/src" },
        );
        let python = repo.path(place).join("bin/python");
        let script = repo.path(place).join("bin/check");
        repo.script(&script, "");
        repo.program("tee").arg(&script).stdin(format!("#!{}\n{CHECK}\n", python.display())).run().success();
        let before = repo.contents();
        let path = format!("{}:/usr/bin:/bin", python.with_file_name("").display());
        let options = with(repo.tasks(&[("a", BROKEN)]), json!({"verify": ["check"], "dependencies": mode}));
        let starter = repo.starter("Work", options).arg("--wait").env("PATH", path);
        // A shebang can hold neither a space nor a long path.
        let reply = starter.env("XDG_DATA_HOME", repo.home.join("my data")).run().json();
        assert_ends(&reply, "failed", &["the value is wrong", "It passes without the patch."]);
        assert_eq!(repo.contents(), before);
    }
}

#[test]
fn an_installed_copy_of_the_project_is_no_test_of_the_patch() {
    if skip::unless_installed("python3").is_none() {
        return;
    }
    for mode in ["auto", "copy"] {
        let (repo, packages) = python_project(".venv");
        repo.write(packages.join("shop/__init__.py"), "VALUE = 1\n");
        let origin = json!({"url": format!("file://{}", repo.project.display()), "dir_info": {}});
        repo.write(packages.join("shop-1.dist-info/direct_url.json"), origin.to_string());
        let options = json!({"dependencies": mode, "verify": [".venv/bin/python", "-c", CHECK]});
        let finish = |setup: Value| repo.finish(with(with(repo.tasks(&[("a", BROKEN)]), options.clone()), setup));
        for setup in [json!({}), json!({"setup": ["true"]})] {
            assert_ends(&finish(setup), "failed", &["cannot test the patch", "shop-1.dist-info"]);
        }
        let install = "cd .venv/lib/*/site-packages; cp -r $OLDPWD/src/shop .; touch shop-1.dist-info/*";
        assert_ends(&finish(json!({"setup": ["sh", "-c", install]})), "failed", &["the value is wrong"]);
    }
}

#[test]
fn a_copied_workspace_package_is_no_test_of_the_patch() {
    let repo = Repo::new();
    repo.write(".gitignore", "node_modules\n");
    repo.write("package.json", r#"{"dependencies": {"web": "file:web"}}"#);
    repo.write("node_modules/web/package.json", "{}");
    let finish = |script| repo.finish(with(repo.tasks(&[("a", script)]), json!({"verify": ["true"]})));
    assert_ends(&finish("echo new > web/src/app.js"), "failed", &["node_modules/web is an installed copy"]);
    assert_ends(&finish("echo {} > package.json"), "done", &["the dependencies were the checkout's"]);
}

#[test]
fn a_failure_that_is_not_the_patchs_is_said_to_be_so() {
    let repo = Repo::new();
    repo.write("needed.log", "");
    let finish = |script| repo.finish(with(repo.tasks(&[("a", script)]), json!({"verify": ["cat", "needed.log"]})));
    assert_ends(&finish("echo new > a.txt"), "failed", &["fails without the patch too", ".worktreeinclude"]);
    assert_ends(&finish("true"), "failed", &["The coders changed nothing, and the checkout fails"]);
}

#[test]
fn a_verify_that_rewrites_the_patch_has_not_passed_it() {
    let repo = Repo::new();
    let finish = |file| {
        repo.finish(with(
            repo.tasks(&[("a", "echo new > a.txt")]),
            json!({"verify": ["perl", "-pi", "-e", "s/^/x/", file]}),
        ))
    };
    assert_ends(&finish("a.txt"), "failed", &["rewrote a part of the patch: a.txt"]);
    let by_setup = json!({"setup": ["perl", "-pi", "-e", "s/^/x/", "a.txt"], "verify": ["true"]});
    assert_ends(&repo.finish(with(repo.tasks(&[("a", "echo new > a.txt")]), by_setup)), "failed", &["rewrote"]);
    assert_ends(&finish("b.txt"), "done", &["made changes that the patch lacks: b.txt"]);
}

#[test]
fn an_install_in_a_worktree_does_not_reach_the_active_environment() {
    if skip::unless_installed("python3").is_none() {
        return;
    }
    for place in [".venv", "../env"] {
        let (repo, packages) = python_project(place);
        let install =
            r#"python -c "import site; open(site.getsitepackages()[0] + '/new.py', 'w')"; python -c 'import new'"#;
        let options =
            with(repo.tasks(&[("a", &format!("{install}; {BROKEN}"))]), json!({"verify": ["sh", "-ec", install]}));
        let path = format!("{}/bin:/usr/bin:/bin", repo.path(place).display());
        assert_ends(&repo.starter("Work", options).arg("--wait").env("PATH", path).run().json(), "done", &[]);
        assert!(!packages.join("new.py").exists());
    }
}

#[test]
fn an_install_that_leads_to_another_worktree_or_through_a_link_leads_to_the_patch() {
    if skip::unless_installed("python3").is_none() {
        return;
    }
    let (repo, packages) = python_project(".venv");
    repo.write(packages.join("shop.pth"), repo.path("src").display().to_string());
    repo.write("check.py", CHECK);
    for words in [&["add", "."][..], &["commit", "-qm", "Second"], &["worktree", "add", "-q", "../other"]] {
        repo.git(words);
    }
    repo.link("../other/.venv", "../project/.venv");
    repo.link("../alias", "other");
    let check = repo.root.join("alias/check.py");
    for coder in [BROKEN, "echo 'assert 0, \"the value is wrong\"' > check.py"] {
        let options = with(repo.tasks(&[("a", coder)]), json!({"verify": [".venv/bin/python", check]}));
        let reply = repo.starter("Work", options).arg("--wait").cwd(repo.root.join("other")).run().json();
        assert_ends(&reply, "failed", &["the value is wrong", "It passes without the patch."]);
    }
}

#[test]
fn cargo_builds_a_worktree_apart_from_the_checkout() {
    let repo = Repo::new();
    repo.write("Cargo.toml", "");
    repo.write("../home/.cargo/config.toml", "[build]\ntarget-dir = '/shared'\n");
    let build = r#"test "$CARGO_TARGET_DIR" = "$PWD/target"; mkdir target; touch target/built"#;
    let reply = repo.finish(with(
        repo.tasks(&[("a", &format!("{build}; echo new > a.txt"))]),
        json!({"verify": ["sh", "-ec", build]}),
    ));
    assert_ends(&reply, "done", &["1 path: M a.txt"]);
}
