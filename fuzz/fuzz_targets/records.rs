//! Whatever a host writes to its status records, in whatever pieces, each agent can be judged by them.
#![no_main]

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;

use waitfold_core::agents::{Agent, Roster};
use waitfold_fuzz::{at, fold, judge, steps};
use waitfold_hosts::HOSTS;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let (path, metas) = (folder.path().join("session.jsonl"), folder.path().join("session/subagents"));
    let mut transcript = File::create(&path).unwrap();
    let keepers = HOSTS.iter().filter(|host| host.records(&path).is_some());
    let mut sessions: Vec<_> = keepers.map(|host| (*host, Roster::default(), HashMap::new())).collect();
    for (step, index) in steps(bytes).zip(0..) {
        let record = step.get("record").map(|record| format!("{record}\n")).unwrap_or_default();
        if let Some(id) = step["meta_of"].as_str().filter(|id| id.chars().all(char::is_alphanumeric)) {
            let written = |()| fs::write(metas.join(format!("agent-{id}.meta.json")), step["meta"].to_string());
            let _ = fs::create_dir_all(&metas).and_then(written);
        }
        let now = at(index * 700);
        sessions.iter_mut().for_each(|(host, roster, _)| fold(roster, *host, &step["hook"], now));
        for piece in record.as_bytes().chunks(record.len() / 2 + 1) {
            transcript.write_all(piece).unwrap();
            for (host, roster, readers) in &mut sessions {
                let host_status = |agent: &Agent| {
                    readers.entry(agent.id.clone()).or_insert_with(|| host.records(&path).unwrap()).host_status(agent)
                };
                judge(roster, host_status, now);
            }
        }
    }
});
