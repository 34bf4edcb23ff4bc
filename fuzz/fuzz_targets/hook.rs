//! Any series of payloads, through each host's hook, folds into records that can be stored, found and judged.
#![no_main]

use waitfold_core::agents::{Agent, HostStatus, Roster};
use waitfold_fuzz::{at, fold, judge, steps};
use waitfold_hosts::HOSTS;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let steps: Vec<_> = steps(bytes).collect();
    for host in HOSTS {
        let mut roster = Roster::default();
        for (step, index) in steps.iter().zip(0..) {
            // The length decides the time, so that the clock also runs backwards.
            let now = at(index * 700 - step["hook"].as_object().map_or(0, |fields| fields.len() as i64) * 300);
            fold(&mut roster, *host, &step["hook"], now);
            judge(&roster, |_| HostStatus::default(), now);
            step["expect"].as_str().into_iter().for_each(|handle| drop(roster.resolve(handle, None)));
        }
        for agent in roster.agents.values() {
            let stored = serde_json::to_string(agent).unwrap();
            assert_eq!(&serde_json::from_str::<Agent>(&stored).unwrap(), agent);
        }
    }
});
