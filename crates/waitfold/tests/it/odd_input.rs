//! Odd configs and paths get an answer, and the server goes on.

use crate::support::*;

const CONFIG: &str = ".config/waitfold/config.toml";

#[test]
fn allow_edits_or_refuses_every_shape_of_config() {
    let sandbox = Sandbox::new();
    for config in ["allow = []", "allow = {}", "allow.host = []", "[allow]"] {
        sandbox.write(sandbox.home.join(CONFIG), config);
        sandbox.run(&["allow", "env", "TOKEN"]).success();
        assert_eq!(sandbox.config(CONFIG)["allow"]["env"], json!(["TOKEN"]), "{config}");
    }
    for config in ["allow = [[]]", "allow = 1", "[[allow]]", "[allow.env]", "é = é"] {
        sandbox.write(sandbox.home.join(CONFIG), config);
        let refused = sandbox.run(&["allow", "env", "TOKEN"]).exits(2);
        assert_refused(&refused.json(), "config");
        assert_eq!(sandbox.read(sandbox.home.join(CONFIG)), config);
    }
}

#[cfg(target_os = "linux")] // other file systems take only Unicode names
#[test]
fn a_store_whose_path_is_not_utf8_gives_a_jobs_result() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let sandbox = Sandbox::new();
    let store = sandbox.root.join(OsStr::from_bytes(b"\xff/events.sqlite3"));
    let cli = || sandbox.cli(&["--db"]).arg(&store);
    cli().args(["run", "--name", "build", "sh", "-c", "seq 1000; exit 3"]).run().exits(3);
    let mut mcp = Mcp::start(cli().arg("serve"), Handshake::Initialize, json!({}));
    let result = mcp.wait(json!({"jobs": ["build"]}));
    assert_has(&result, json!({"status": "failed", "failed": [{"exit_code": 3}]}));
    assert!(result["failed"][0]["log"].as_str().unwrap().contains('\u{fffd}'));
}
