//! Permission that is asked for through MCP elicitation.

use crate::support::*;

const BOTH: [Handshake; 2] = [Handshake::Initialize, Handshake::Discover];

struct Host {
    mcp: Mcp,
    /// The questions that its user has been shown.
    asked: Vec<Value>,
}

impl Host {
    fn start(sandbox: &Sandbox, handshake: Handshake, flags: &[&str]) -> Self {
        let mcp = Mcp::start(sandbox.cli(&["serve"]).args(flags), handshake, json!({"elicitation": {}}));
        Self { mcp, asked: Vec::new() }
    }

    /// The result of a wait in which any question gets `answer`.
    fn wait(&mut self, request: &Value, answer: &Value) -> Value {
        let call = json!({"name": "wait_for", "arguments": {"request": request}});
        let mut id = self.mcp.ask("tools/call", call.clone());
        loop {
            let message = self.mcp.message(|message| match message["method"].as_str() {
                Some(method) => method == "elicitation/create" && !self.asked.contains(message),
                None => message["id"] == id,
            });
            let result = &message["result"];
            if result.is_null() {
                self.mcp.send(json!({"id": message["id"], "result": answer}));
            } else if result["resultType"] == "input_required" {
                let answered = json!({"requestState": result["requestState"], "inputResponses": {"leave": answer}});
                id = self.mcp.ask("tools/call", with(call.clone(), answered));
            } else {
                return self.mcp.result(id);
            }
            self.asked.push(message);
        }
    }
}

fn allow(choice: &str) -> Value {
    json!({"action": "accept", "content": {"allow": choice}})
}

fn command(argv: &[&str]) -> Value {
    json!({"targets": [{"kind": "command", "argv": argv}]})
}

#[test]
fn once_is_for_one_wait() {
    for handshake in BOTH {
        let (sandbox, touch) = (Sandbox::new(), command(&["touch", "a b"]));
        let mut host = Host::start(&sandbox, handshake, &[]);
        assert_has(&host.wait(&touch, &allow("once")), json!({"status": "matched"}));
        assert!(host.asked[0].to_string().contains("run touch 'a b'"), "{:?}", host.asked);
        assert!(host.asked[0].to_string().contains("further arguments"));
        assert_refused(&host.wait(&touch, &allow("no")), "waitfold allow command");
        assert_eq!(host.asked.len(), 2);
    }
}

#[test]
fn always_is_kept_for_that_command_alone() {
    for handshake in BOTH {
        let (sandbox, touch) = (Sandbox::new(), command(&["touch", "a"]));
        assert_has(&Host::start(&sandbox, handshake, &[]).wait(&touch, &allow("always")), json!({"status": "matched"}));
        assert_has(&sandbox.mcp().wait(touch), json!({"status": "matched"}));
        assert_refused(&sandbox.mcp().wait(command(&["touch", "b"])), "waitfold allow command");
    }
}

#[test]
fn nothing_but_a_chosen_yes_gives_permission() {
    let declined = with(allow("always"), json!({"action": "decline"}));
    let automatic = [json!({"action": "accept"}), json!({"action": "accept", "content": {}})];
    let answers = [[declined, json!({"action": "cancel"})], automatic, [allow("no"), allow("yes")]].concat();
    for handshake in BOTH {
        let sandbox = Sandbox::new();
        let mut host = Host::start(&sandbox, handshake, &[]);
        for answer in &answers {
            let result = host.wait(&command(&["touch", "ran"]), answer);
            assert_refused(&result, "gave no permission");
            assert_refused(&result, "waitfold allow command touch ran");
        }
        assert_eq!(host.asked.len(), answers.len());
        assert!(!sandbox.path("ran").exists());
    }
}

#[test]
fn a_host_without_forms_is_not_asked() {
    for handshake in BOTH {
        for capabilities in [json!({}), json!({"elicitation": {"url": {}}})] {
            let sandbox = Sandbox::new();
            let mut mcp = Mcp::start(sandbox.cli(&["serve"]), handshake, capabilities);
            assert_refused(&mcp.wait(command(&["touch", "ran"])), "waitfold allow command touch ran");
            assert!(!sandbox.path("ran").exists());
        }
    }
}

#[test]
fn once_lasts_through_continuations_but_not_into_another_wait() {
    for handshake in BOTH {
        let (sandbox, request) = (Sandbox::new(), command(&["test", "-e", "go"]));
        let mut host = Host::start(&sandbox, handshake, &["--call-limit", "3s"]);
        let first = host.wait(&request, &allow("once"));
        let mut result = host.wait(&first["continue_wait"], &allow("no"));
        assert_has(&result, json!({"status": "pending"}));
        for change in [request, json!({"timeout": "300d"})] {
            assert_refused(&host.wait(&with(result["continue_wait"].clone(), change), &allow("no")), "permission");
        }
        sandbox.write("go", "");
        while result["status"] == "pending" {
            result = host.wait(&result["continue_wait"], &allow("no"));
        }
        assert_has(&result, json!({"status": "matched"}));
        assert_eq!(host.asked.len(), 3);
    }
}

#[test]
fn permission_to_work_in_a_folder_is_none_to_read_it() {
    let sandbox = Sandbox::new();
    sandbox.write("../home/notes/diary", "private\n");
    let mut host = Host::start(&sandbox, Handshake::Initialize, &[]);
    let work = json!({"targets": [{"kind": "command", "argv": ["true"], "cwd": "~"}]});
    assert_has(&host.wait(&work, &allow("always")), json!({"status": "matched"}));
    assert_has(&sandbox.mcp().wait(work), json!({"status": "matched"}));
    let read = json!({"targets": [{"kind": "file", "path": "~/notes/diary", "regex": ".+"}]});
    assert_refused(&host.wait(&read, &allow("no")), "waitfold allow path");
}
