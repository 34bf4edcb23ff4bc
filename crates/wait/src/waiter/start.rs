//! From a request to a source for each of its conditions.

use std::collections::HashMap;
use std::sync::Arc;

use waitfold_core::Result;
use waitfold_core::condition::Condition;
use waitfold_core::error::ensure;
use waitfold_core::matcher::Matchers;
use waitfold_core::observation::Observation;
use waitfold_core::plan::Plan;
use waitfold_core::request::Request;
use waitfold_core::scope::Scope;

use super::Call;
use crate::probe::{Probe, Running};
use crate::source::{Observer, Source, Start};
use crate::{App, gate, stored};

/// How one condition is being observed.
pub(super) enum Watcher {
    Local(Box<dyn Source>),
    Unstarted(Box<dyn Probe>),
    Polled(Running),
    /// An earlier call made this final observation, and was killed before it could deliver it.
    Replayed(Box<Observation>),
    Done,
}

fn scope(app: &App, call: &Call) -> Scope {
    Scope { providers: (call.features.providers)(), ..app.scope(call.caller.clone()) }
}

/// Checks a request, filled in from the stored wait that it resumes.
pub fn plan(app: &Arc<App>, mut request: Request, call: &Call) -> Result<Plan> {
    let app = &in_callers_folder(app, &mut request, call)?;
    plan_in(&scope(app, call), app, request)
}

/// Names resolve in the request's `cwd` or the caller's folder, not where a server happened to start. The plan then has
/// absolute paths, so `cwd` is not kept.
fn in_callers_folder(app: &Arc<App>, request: &mut Request, call: &Call) -> Result<Arc<App>> {
    let app = app.in_folder(call.caller.folder.as_deref());
    let Some(cwd) = request.cwd.take() else { return Ok(app) };
    let cwd = scope(&app, call).absolute("cwd", &cwd)?;
    ensure(cwd.is_dir(), "cwd", format_args!("{} is not a folder", cwd.display()))?;
    Ok(app.in_folder(Some(&cwd)))
}

fn plan_in(scope: &Scope, app: &App, request: Request) -> Result<Plan> {
    Plan::new(stored::expand(&app.store, request)?, scope, app.store.clock().now())
}

/// Plans the request, passes the gate, and starts its sources.
pub(super) fn start(app: &Arc<App>, mut request: Request, call: &Call) -> Result<(Plan, Vec<Watcher>)> {
    let is_folder_given = request.cwd.is_some();
    let app = &in_callers_folder(app, &mut request, call)?;
    let scope = scope(app, call);
    let mut plan = plan_in(&scope, app, request)?;
    if let Some((slot, need)) = gate::unmet(&plan, &call.policy, &app.env).first() {
        return Err(plan.blame(*slot, need.refusal()));
    }
    let policy = Arc::new(call.policy.clone());
    let interval = plan.interval.map(|interval| interval.duration());
    let is_quorum = plan.is_quorum();
    let details = plan.details;
    let mut matchers = Matchers::default();
    let mut shared = HashMap::new();
    let mut start_one = |Condition { kind, patterns, memory, .. }: &mut Condition, is_wake: bool| {
        if let Some(observed) = memory.undelivered.clone() {
            return Ok(Watcher::Replayed(Box::new((*observed).into())));
        }
        let mut start = Start {
            app,
            caller: &call.caller,
            repository: scope.repository.as_deref(),
            is_folder_given,
            policy: &policy,
            interval,
            details,
            is_quorum,
            is_wake,
            is_background: !call.holds_up_caller,
            patterns,
            matcher: matchers.compile(patterns)?,
            checkpoint: &memory.checkpoint,
            shared: &mut shared,
        };
        Ok(match (call.features.start)(kind, &mut start)? {
            Observer::Local(source) => Watcher::Local(source),
            Observer::Polled(probe) => {
                memory.checkpoint = probe.checkpoint()?;
                Watcher::Unstarted(probe)
            }
        })
    };
    let mut watchers = Vec::with_capacity(plan.conditions.len());
    for slot in 0..plan.conditions.len() {
        let is_wake = plan.is_wake(slot);
        watchers.push(start_one(&mut plan.conditions[slot], is_wake).map_err(|error| plan.blame(slot, error))?);
    }
    Ok((plan, watchers))
}
