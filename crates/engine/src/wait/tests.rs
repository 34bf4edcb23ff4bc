//! A panic ends one wait, and leaves what waits share usable.

use serde_json::json;
use waitfold_core::scope::Caller;

use super::*;
use crate::Env;
use crate::rooms::Visit;
use crate::watch::probes::Attempt;

struct Trial {
    panics: bool,
}

impl Probe for Trial {
    fn attempt<'a>(&'a mut self, _: &'a (dyn Fn(Observation) + Sync)) -> Attempt<'a> {
        Box::pin(async {
            assert!(!self.panics, "on purpose");
            Observation::ready_if(true, Default::default())
        })
    }

    fn pause(&self, _: u32) -> Duration {
        Duration::from_secs(1)
    }
}

fn engine(folder: &tempfile::TempDir) -> Arc<Engine> {
    let env = Env { cwd: folder.path().into(), ..Env::default() };
    Arc::new(Engine::new(env, Some(&folder.path().join("store/events.sqlite3"))))
}

fn waiter(engine: &Arc<Engine>, target: serde_json::Value) -> Waiter {
    let request = Request { targets: vec![target], timeout: Some(Span::seconds(20)), ..Request::default() };
    Waiter::new(engine, request, Call::open(Caller::default())).unwrap()
}

#[test]
fn a_probe_that_panics_gives_its_wait_an_error_and_the_next_probe_runs() {
    let folder = tempfile::tempdir().unwrap();
    let engine = engine(&folder);
    let probed = |panics| {
        let mut waiter = waiter(&engine, json!({"kind": "file", "path": "absent"}));
        waiter.watchers[0] = Watcher::Unstarted(Box::new(Trial { panics }));
        waiter.run(&mut |_, _| {})
    };
    let broken = probed(true);
    assert_eq!(broken.status, Status::Error);
    assert!(broken.reason.ends_with("this is a bug in waitfold: on purpose"), "{}", broken.reason);
    assert_eq!(probed(false).status, Status::Matched);
}

#[test]
fn a_panic_while_a_result_is_sent_leaves_its_message_for_the_next_wait() {
    let folder = tempfile::tempdir().unwrap();
    let engine = engine(&folder);
    let member = |name| Visit::new(&engine, &Caller::default(), Some(name), None).unwrap();
    for name in ["a", "b"] {
        member(name).join(false).unwrap();
    }
    member("a").send("b", "hello", false).unwrap();
    let message = json!({"kind": "message", "agent": "b"});
    let sent = panics::catch(|| {
        let mut waiter = waiter(&engine, message.clone());
        waiter.run(&mut |_, _| {});
        waiter.deliver(|| -> bool { panic!("on purpose") });
    });
    assert!(sent.is_err());
    let outcome = waiter(&engine, message).run(&mut |_, _| {});
    assert_eq!(json!(outcome)["ready"][0]["result"][0]["payload"]["body"], "hello");
}
