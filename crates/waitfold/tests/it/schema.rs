//! The published schemas, judged by an independent validator against what the binary really takes and gives.

use waitfold_core::condition::Kind;

use crate::support::*;

pub struct Schema(boon::Schemas, boon::SchemaIndex);

impl Schema {
    pub fn of(document: &str) -> Self {
        let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
        compiler.enable_format_assertions();
        compiler.add_resource("urn:waitfold", Sandbox::new().run(&["schema", document]).success().json()).unwrap();
        let index = compiler.compile("urn:waitfold", &mut schemas).unwrap();
        Self(schemas, index)
    }

    #[track_caller]
    pub fn accepts(&self, value: &Value) {
        assert_eq!(self.0.validate(value, self.1).err().map(|error| format!("{error:#}")), None, "{value}");
    }

    #[track_caller]
    fn refuses(&self, value: &Value) {
        assert!(self.0.validate(value, self.1).is_err(), "{value}");
    }
}

#[test]
fn every_kind_is_described_and_closed() {
    let schema = Sandbox::new().run(&["schema"]).success().json();
    let branches = schema["$defs"]["Condition"]["oneOf"].as_array().unwrap();
    assert_eq!(Vec::from_iter(branches.iter().map(|branch| &branch["properties"]["kind"]["const"])), Kind::NAMES);
    branches.iter().for_each(|branch| assert_has(branch, json!({"additionalProperties": false})));
}

#[test]
fn real_requests_and_their_results_validate() {
    let (sandbox, requests, results) = (Sandbox::new(), Schema::of("request"), Schema::of("result"));
    let server = Stub::always(Reply::new(200, r#"{"up": true}"#));
    let port: u16 = server.url("").rsplit(':').next().unwrap().parse().unwrap();
    sandbox.write("log", "Ready\n");
    sandbox.signal("go", &["--data", r#"{"n": 1}"#]);
    sandbox.hook("claude", hooks::start("a"));
    sandbox.hook("claude", hooks::stop("a", "Done."));
    sandbox.run(&["run", "--name", "bad", "--", "sh", "-c", "echo oops; exit 3"]).exits(3);
    let holding = json!([
        with(hooks::agent("claude", "a"), json!({"states": ["stopped", "idle"], "stall": "1h"})),
        {"kind": "signal", "key": "go", "after": 0, "label": "the signal"},
        {"kind": "file", "path": "log", "event": "contains", "text": "Ready", "fail_regex": "^FATAL"},
        {"kind": "job", "name": "bad", "exit_code": 3},
        {"kind": "process", "match": sandbox.root, "missing": true},
        {"kind": "tcp", "address": port},
        {"kind": "http", "url": server.url("/"), "status": [204, "2xx"], "json": {"/up": true}},
        {"kind": "command", "argv": ["echo", "hi"], "probe_timeout": 30},
    ]);
    let changes = json!([{"kind": "file", "path": "log", "event": "changed"}]);
    sandbox.run(&["run", "--name", "worse", "false"]).exits(1);
    for (status, request) in [
        ("matched", json!({"targets": holding, "details": true, "timeout": 50, "session": null})),
        ("failed", json!({"jobs": ["worse"], "targets": changes, "mode": "quorum", "quorum": 2})),
        ("interrupted", json!({"targets": changes, "wake_on": [holding[1]], "interval": "1s"})),
        ("timed_out", json!({"targets": changes, "deadline": "2020-01-02T15:04:05+02:00"})),
        // A wait with a secret is not stored, so its continuation is a whole request.
        ("timed_out", json!({"targets": [changes[0], {"kind": "http", "url": server.url("/?key=k")}], "timeout": 0.1})),
        ("matched", json!({"targets": [{"kind": "turn"}], "wake_on": [{"kind": "message", "events": ["close"]}]})),
        ("error", json!({"resume": "nosuchwait"})),
    ] {
        requests.accepts(&request);
        let result = sandbox.wait(request);
        assert_has(&result, json!({"status": status}));
        results.accepts(&result);
        result.get("continue_wait").into_iter().for_each(|next| requests.accepts(next));
    }
    results.accepts(&sandbox.block(json!({"targets": changes})).cancel());
}

#[test]
fn what_the_binary_refuses_for_its_shape_does_not_validate() {
    let (sandbox, requests) = (Sandbox::new(), Schema::of("request"));
    for (request, cause) in [
        (json!({"jobs": ["a"], "timout": "1s"}), "did you mean timeout?"),
        (json!({"targets": [{"kind": "file", "path": "a", "setle": 1}]}), "did you mean settle?"),
        (json!({"jobs": ["a"], "wake_on": [{"kind": "file", "path": "a", "txet": "x"}]}), "did you mean text?"),
        (json!({"targets": [{"kind": "flie", "path": "a"}]}), "did you mean file?"),
        (json!({"targets": [{"kind": "file", "path": "a", "event": "exits"}]}), "did you mean exists?"),
        (json!({"targets": [{"kind": "signal"}]}), "key: is required"),
        (json!({"targets": [{"key": "a"}]}), "kind: is required"),
        (json!({"jobs": ["a"], "timeout": 0}), "more than zero"),
        (json!({"jobs": ["a"], "deadline": "2030-01-02T15:04:05"}), "with a zone"),
    ] {
        requests.refuses(&request);
        assert_refused(&sandbox.wait(request), cause);
    }
}

#[test]
fn a_damaged_result_does_not_validate() {
    let (results, real) = (Schema::of("result"), Sandbox::new().look(json!({"kind": "file", "path": "."})));
    results.accepts(&real);
    for damage in [json!({"raedy": []}), json!({"status": "done"}), json!({"ready": [{"kind": "file"}]})] {
        results.refuses(&with(real.clone(), damage));
    }
    results.refuses(&json!({"status": "matched", "reason": "with no progress"}));
}
