//! A panic ends one wait, and leaves what waits share usable.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use waitfold_core::condition::Kind;
use waitfold_core::observation::Observation;
use waitfold_core::outcome::Status;
use waitfold_core::request::Request;
use waitfold_core::scope::Caller;
use waitfold_engine::registry::FEATURES;
use waitfold_engine::rooms::RoomClient;
use waitfold_sys::{Env, panics};
use waitfold_wait::App;
use waitfold_wait::probe::{Attempt, Probe, Reporter};
use waitfold_wait::source::{Features, Observer};
use waitfold_wait::waiter::{Call, Waiter};

struct Trial {
    panics: bool,
}

impl Probe for Trial {
    fn attempt<'a>(&'a mut self, _: &'a Reporter) -> Attempt<'a> {
        Box::pin(async {
            assert!(!self.panics, "on purpose");
            Observation::ready_if(true, Default::default())
        })
    }

    fn pause(&self, _: u32) -> Duration {
        Duration::from_secs(1)
    }
}

/// Every condition is a [`Trial`], and that of a signal panics.
const TRIALS: Features = Features {
    start: |kind, _| Ok(Observer::Polled(Box::new(Trial { panics: matches!(kind, Kind::Signal(_)) }))),
    ..FEATURES
};

fn app(folder: &tempfile::TempDir) -> Arc<App> {
    let env = Env { cwd: folder.path().into(), ..Env::default() };
    Arc::new(App::new(env, Some(&folder.path().join("store/events.sqlite3"))))
}

fn waiter(app: &Arc<App>, features: &'static Features, target: Value) -> Waiter {
    let request = Request::read(json!({"targets": [target], "timeout": 20})).unwrap();
    Waiter::new(app, request, Call::open(features, Caller::default())).unwrap()
}

#[test]
fn a_probe_that_panics_gives_its_wait_an_error_and_the_next_probe_runs() {
    let folder = tempfile::tempdir().unwrap();
    let app = app(&folder);
    let broken = waiter(&app, &TRIALS, json!({"kind": "signal", "key": "k"})).run(&mut |_, _| {});
    assert_eq!(broken.status, Status::Error);
    assert!(broken.reason.ends_with("this is a bug in waitfold: on purpose"), "{}", broken.reason);
    let sound = waiter(&app, &TRIALS, json!({"kind": "file", "path": "f"})).run(&mut |_, _| {});
    assert_eq!(sound.status, Status::Matched);
}

#[test]
fn a_panic_while_a_result_is_sent_leaves_its_message_for_the_next_wait() {
    let folder = tempfile::tempdir().unwrap();
    let app = app(&folder);
    let member = |name| RoomClient::new(&app, &Caller::default(), Some(name), None).unwrap();
    for name in ["a", "b"] {
        member(name).join(false).unwrap();
    }
    member("a").send("b", "hello", false).unwrap();
    let message = json!({"kind": "message", "agent": "b"});
    let sent = panics::catch(|| {
        let mut waiter = waiter(&app, &FEATURES, message.clone());
        waiter.run(&mut |_, _| {});
        waiter.deliver(|| -> bool { panic!("on purpose") });
    });
    assert!(sent.is_err());
    let outcome = waiter(&app, &FEATURES, message).run(&mut |_, _| {});
    assert_eq!(json!(outcome)["ready"][0]["result"][0]["payload"]["body"], "hello");
}
