//! A request is refused with a reason, or its stored form gives the same plan to any later caller.
#![no_main]

use waitfold_core::plan::Plan;
use waitfold_core::request::Request;
use waitfold_core::scope::Scope;
use waitfold_fuzz::at;

fn plan(bytes: &[u8], folder: &str, millis: i64) -> waitfold_core::Result<Plan> {
    let (providers, home) = (waitfold_hosts::names(), Some(folder.into()));
    let scope = Scope { cwd: folder.into(), home, providers, ..Scope::default() };
    Plan::new(Request::parse(bytes)?, &scope, at(millis))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let first = match plan(bytes, "/first", 0) {
        Ok(plan) => plan,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    first.conditions.iter().for_each(|condition| drop(condition.kind.spec().needs()));
    let stored = serde_json::to_string(&first.whole_request()).unwrap();
    let later = plan(stored.as_bytes(), "/later", 1000).unwrap_or_else(|error| panic!("{error}: {stored}"));
    assert_eq!(serde_json::to_string(&later.whole_request()).unwrap(), stored);
});
