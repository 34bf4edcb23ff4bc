//! An account that insists on a size for each stream.

use super::*;

const ACCOUNT: &str =
    "accounts { team { jetstream { max_bytes_required: true, max_file: 4MB }, users: [{user: ann}] } }
no_auth_user: ann";

fn sized(server: &Server, size: &str) -> Sandbox {
    machine(&format!("{}?max_bytes={size}", server.address()))
}

#[test]
fn an_account_that_requires_a_size_takes_it_from_the_address() {
    let Some(server) = Server::start(ACCOUNT) else { return };
    assert_refused(&machine(&server.address()).run(&["signal", "go"]).json(), "max_bytes=256MiB");
    assert_refused(&sized(&server, "1GiB").run(&["signal", "go"]).json(), "a smaller max_bytes");
    for size in ["", "-1", "12", "1.5GiB", "99999999999GiB"] {
        assert_refused(&sized(&server, size).run(&["signal", "go"]).json(), "max_bytes must be");
    }
    let sandbox = sized(&server, "3MiB");
    let (waiting, _) = stored_wait(&sandbox, json!({"targets": [signal("go")]}));
    sandbox.signal("go", &[]);
    assert_has(&waiting.result(), json!({"status": "matched"}));
    // The server's time is read from the stream of marks, which needs a size too.
    open(&format!("{}?max_bytes=3MiB", server.address())).shared().unwrap().time().unwrap();
}

#[test]
fn a_full_log_refuses_a_write_and_keeps_what_it_has() {
    let Some(server) = Server::start(ACCOUNT) else { return };
    let sandbox = sized(&server, "1MiB");
    sandbox.signal("first", &[]);
    let mut mcp = sandbox.mcp();
    let filler = json!({"key": "filler", "data": {"text": "x".repeat(3000)}});
    let refusal = (0..1000).map(|_| mcp.call("signal", filler.clone())).find(|sent| sent["seq"].is_null());
    assert_refused(&refusal.unwrap(), "waitfold prune");
    assert!(events(&server, "signal")[0].body.contains("first"));
}
