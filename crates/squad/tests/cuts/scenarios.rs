//! What is waited for, what happens meanwhile, and what the caller must be told. Only the last step decides a wait.

use serde_json::{Value, json};
use waitfold_core::outcome::Status;

use self::Step::{Do, Watched};
use crate::world::{SQUAD, World};

#[derive(Clone, Copy)]
pub enum Step {
    /// This may happen during a call, or between two.
    Do(fn(&mut World)),
    /// A call has caught up with the steps so far. It comes before a step that destroys evidence, and before the last
    /// step of a wait with `wake_on`, which would end with later wake-ups still queued.
    Watched,
}

pub struct Scenario {
    pub name: &'static str,
    /// Sets the scene, and gives the request.
    pub begin: fn(&mut World) -> Value,
    pub steps: &'static [Step],
    pub verdict: Status,
    /// Sorted by label or kind, and then in the order of delivery.
    pub delivers: &'static [&'static str],
    /// States that hold for a while. A call that is cut meanwhile reports them, once.
    pub may_also_report: &'static [&'static str],
    pub has_probes: bool,
}

const MATCHES: Scenario = Scenario {
    name: "",
    begin: |_| Value::Null,
    steps: &[],
    verdict: Status::Matched,
    delivers: &[],
    may_also_report: &[],
    has_probes: false,
};

const SEND_END: Step = Do(|w| w.signal("end", "sent"));

fn end() -> Value {
    json!({"kind": "signal", "key": "end", "label": "end"})
}

fn until_end(wake_on: Value) -> Value {
    json!({"targets": [end()], "wake_on": [wake_on]})
}

fn new_hits(w: &mut World) -> Value {
    w.append("log.1", "hit ancient\n");
    w.append("log", "hit old\n");
    until_end(json!({"kind": "file", "path": "log", "text": "hit", "new_only": true}))
}

pub const ALL: &[Scenario] = &[
    Scenario {
        name: "lines of a log that is renamed",
        begin: new_hits,
        steps: &[
            Do(|w| w.append("log", "hit 1\nnoise\nhit 2\n")),
            Do(|w| w.rotate_by_renaming()),
            Do(|w| w.append("log", "hit 3\nhit 4\n")),
            Do(|w| w.rotate_by_renaming()),
            Do(|w| w.append("log", "noise\nhi")),
            Do(|w| w.append("log", "t 5\n")),
            Do(|w| w.rotate_by_renaming()),
            Watched,
            SEND_END,
        ],
        delivers: &["end sent", "file hit 1", "file hit 2", "file hit 3", "file hit 4", "file hit 5"],
        ..MATCHES
    },
    Scenario {
        name: "lines of a log that is copied and truncated",
        begin: new_hits,
        steps: &[
            Do(|w| w.append("log", "hit 1\nhit 2\n")),
            Do(|w| w.rotate_by_copying()),
            Do(|w| w.append("log", "hit 3\nhit 4\n")),
            Do(|w| w.rotate_by_copying()),
            Do(|w| w.append("log", "hit 5\n")),
            Watched,
            Do(|w| w.truncate("log")),
            Do(|w| w.append("log", "hit 6\n")),
            Watched,
            SEND_END,
        ],
        delivers: &["end sent", "file hit 1", "file hit 2", "file hit 3", "file hit 4", "file hit 5", "file hit 6"],
        ..MATCHES
    },
    Scenario {
        name: "a failure that follows the proof, and is rotated away",
        begin: |_| json!({"targets": [{"kind": "file", "path": "log", "text": "up", "fail_text": "down"}, end()]}),
        steps: &[
            Do(|w| w.append("log", "up\n")),
            Do(|w| w.rotate_by_renaming()),
            Do(|w| w.append("log", "noise\n")),
            Do(|w| {
                w.append("log", "down\n");
                w.rotate_by_renaming();
            }),
        ],
        verdict: Status::Failed,
        delivers: &["file down"],
        may_also_report: &["file up"],
        ..MATCHES
    },
    Scenario {
        name: "a proof that is truncated away before the log settles",
        begin: |_| json!({"targets": [{"kind": "file", "path": "log", "text": "done", "settle": 10}]}),
        steps: &[
            Do(|w| w.append("log", "done\n")),
            Watched,
            Do(|w| w.truncate("log")),
            Do(|w| w.append("log", "more\n")),
            Do(|w| w.append("log", "more\n")),
            Do(|w| w.append("log", "more\n")),
        ],
        delivers: &["file done"],
        ..MATCHES
    },
    Scenario {
        name: "a change that is undone before it settles",
        begin: |_| json!({"targets": [{"kind": "file", "path": "lock", "event": "changed", "settle": 10}]}),
        steps: &[Do(|w| w.append("lock", "1")), Do(|w| w.append("lock", "2")), Watched, Do(|w| w.remove("lock"))],
        delivers: &["file ready"],
        ..MATCHES
    },
    Scenario {
        name: "a quorum of states and happenings",
        begin: |w| {
            let pid = w.start_process();
            w.set_squad_state("coding");
            json!({"quorum": 3, "targets": [
                {"kind": "file", "path": "flag"},
                {"kind": "process", "pid": pid},
                {"kind": "squad", "run_id": SQUAD},
                {"kind": "signal", "key": "never"},
                end(),
            ]})
        },
        steps: &[
            Do(|w| w.append("flag", "")),
            Do(|w| w.set_squad_state("failed")),
            Do(|w| w.end_process()),
            Do(|w| w.remove("flag")),
            SEND_END,
            Watched,
            Do(|w| w.append("flag", "")),
        ],
        delivers: &["end sent", "file ready", "process exited", "squad failed"],
        may_also_report: &["file ready"],
        ..MATCHES
    },
    Scenario {
        name: "a quorum that gets out of reach",
        begin: |w| {
            w.start_job();
            w.set_squad_state("coding");
            json!({"quorum": 2, "jobs": ["build"], "targets": [{"kind": "squad", "run_id": SQUAD}, end()]})
        },
        steps: &[Do(|w| w.end_job(1)), Do(|w| w.start_job()), SEND_END, Do(|w| w.set_squad_state("conflict"))],
        verdict: Status::Failed,
        delivers: &["end sent", "job exited", "squad conflict"],
        ..MATCHES
    },
    Scenario {
        name: "queued signals",
        begin: |_| until_end(json!({"kind": "signal", "key": "news"})),
        steps: &[
            Do(|w| w.signal("news", "first")),
            Do(|w| w.signal("news", "again")),
            Do(|w| w.signal("news", "again")),
            Do(|w| w.signal("news", "last")),
            Watched,
            SEND_END,
        ],
        delivers: &["end sent", "signal first", "signal again", "signal again", "signal last"],
        ..MATCHES
    },
    Scenario {
        name: "lines of a job",
        begin: |w| {
            w.start_job();
            until_end(json!({"kind": "job", "name": "build", "text": "hit"}))
        },
        steps: &[
            Do(|w| w.print("hit 1\nnoise\nhit 2\n")),
            Do(|w| w.print("noise\nhi")),
            Do(|w| w.print("t 3\n")),
            Do(|w| w.print("hit 4\n")),
            Watched,
            SEND_END,
        ],
        delivers: &["end sent", "job hit 1", "job hit 2", "job hit 3", "job hit 4"],
        ..MATCHES
    },
    Scenario {
        name: "an agent that works again",
        begin: |w| {
            w.start_agent("one", "a");
            w.start_agent("one", "b");
            json!({"agents": ["a", "b"]})
        },
        steps: &[
            Do(|w| w.stop_agent("one", "a", "draft")),
            Do(|w| w.start_agent("one", "a")),
            Do(|w| w.stop_agent("one", "b", "done")),
            Watched,
            Do(|w| w.stop_agent("one", "a", "done")),
        ],
        delivers: &["agent done", "agent done"],
        may_also_report: &["agent draft"],
        ..MATCHES
    },
    Scenario {
        name: "an agent whose handle another session takes too",
        begin: |_| json!({"targets": [{"kind": "agent", "id": "a"}]}),
        steps: &[
            Do(|w| w.start_agent("one", "a")),
            Watched,
            Do(|w| w.start_agent("two", "a")),
            Do(|w| w.stop_agent("two", "a", "other")),
            Do(|w| w.stop_agent("one", "a", "meant")),
        ],
        delivers: &["agent meant"],
        ..MATCHES
    },
    Scenario {
        name: "messages while waiting for the turn",
        begin: |w| {
            w.member("b").join(false).unwrap();
            w.member("b").take(Some("to begin"), true, None, |_| true).unwrap();
            w.member("a").join(false).unwrap();
            json!({"targets": [{"kind": "turn", "agent": "a"}, end()], "wake_on": [{"kind": "message", "agent": "a"}]})
        },
        steps: &[
            Do(|w| _ = w.member("b").send("a", "1", false).unwrap()),
            Do(|w| _ = w.member("b").send("a", "2", false).unwrap()),
            Do(|w| _ = w.member("b").send("a", "3", false).unwrap()),
            Do(|w| _ = w.member("b").leave().unwrap()),
            Watched,
            SEND_END,
        ],
        delivers: &["end sent", "message 1", "message 2", "message 3", "turn your_turn"],
        ..MATCHES
    },
    Scenario {
        name: "services that must be up together",
        begin: |w| {
            w.listen("hidden.sock");
            json!({"targets": [
                {"kind": "tcp", "address": "./app.sock"},
                {"kind": "http", "url": w.serve("healthy")},
                {"kind": "command", "argv": ["test", "-e", "healthy"]},
            ]})
        },
        steps: &[
            Do(|w| w.rename("hidden.sock", "app.sock")),
            Do(|w| w.rename("app.sock", "hidden.sock")),
            Watched,
            Do(|w| w.append("healthy", "")),
            Watched,
            Do(|w| w.rename("hidden.sock", "app.sock")),
        ],
        delivers: &["command ready", "http ready", "tcp ready"],
        may_also_report: &["tcp ready"],
        has_probes: true,
        ..MATCHES
    },
    Scenario {
        name: "a pull request that gets another head",
        begin: |w| {
            w.install_fake_gh();
            w.push_to_pull_request(1);
            json!({"targets": [{"kind": "ci", "repo": "example/example", "pr": 1}]})
        },
        steps: &[Watched, Do(|w| w.push_to_pull_request(2))],
        verdict: Status::Failed,
        delivers: &["ci superseded"],
        has_probes: true,
        ..MATCHES
    },
];
