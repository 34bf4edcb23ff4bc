//! Watches an agent.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_json::json;
use waitfold_core::agents::{Agent, Assessment, Resolved, State, UNOBSERVED_AFTER};
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::agent::Agent as Spec;
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::scope::{self, Caller};
use waitfold_core::{Cursor, Error, Result, Span, text};
use waitfold_hosts as hosts;
use waitfold_sys::lock;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::{Observer, Source, Start};

use super::{SessionKey, Views, handle_index, listing, sessions_with};

/// How much of a report is shown to a caller that gets it from its host anyway.
const REPEATED_CHARACTERS: usize = 300;
/// A host's death raises no event.
const HOST_CHECK: Span = Span::seconds(1);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Progress {
    /// Only what the agent does after this cursor counts.
    After(Cursor),
    /// The handle keeps meaning this agent, even if another takes it later.
    Found { after: Cursor, provider: String, session: String, id: String },
}

struct AgentSource {
    spec: Spec,
    caller: Caller,
    details: bool,
    views: Arc<Mutex<Views>>,
    found: Option<(SessionKey, String)>,
}

pub fn start(spec: &Spec, start: &mut Start<'_>) -> Result<Observer> {
    let (after, found) = match start.checkpoint()? {
        None => (spec.after, None),
        Some(Progress::After(after)) => (after, None),
        Some(Progress::Found { after, provider, session, id }) => (after, Some((SessionKey { provider, session }, id))),
    };
    Ok(Observer::Local(Box::new(AgentSource {
        spec: Spec { after, ..spec.clone() },
        views: start.shared(),
        caller: start.caller.clone(),
        details: start.details,
        found,
    })))
}

enum Search {
    Found(SessionKey, String),
    /// With the session in which it may yet appear.
    NotYet(Option<SessionKey>),
}

impl AgentSource {
    fn progress(&self, after: Cursor) -> Option<Progress> {
        match self.found.clone() {
            Some((SessionKey { provider, session }, id)) => Some(Progress::Found { after, provider, session, id }),
            None => (after > 0).then_some(Progress::After(after)),
        }
    }

    /// The sessions that the request names, or else the caller's own.
    fn home_sessions(&self) -> Vec<SessionKey> {
        let is_callers_host = self.spec.provider.is_none() || self.spec.provider == self.caller.provider;
        let (provider, session) = match &self.spec.session {
            Some(session) => (self.spec.provider.as_deref(), Some(session)),
            None => (self.caller.provider.as_deref(), self.caller.session.as_ref().filter(|_| is_callers_host)),
        };
        let providers = provider.map_or_else(hosts::names, |provider| {
            hosts::names().into_iter().filter(|name| *name == provider).collect()
        });
        session
            .into_iter()
            .flat_map(|session| providers.iter().map(move |provider| SessionKey::new(provider, session)))
            .collect()
    }

    /// The sessions elsewhere that know the handle. A name, unlike an id, means nothing outside its own session.
    fn other_sessions(&self, views: &mut Views, look: &mut Look<'_>) -> Result<Vec<SessionKey>> {
        if self.spec.session.is_some() {
            return Ok(Vec::new());
        }
        look.log(&handle_index(&self.spec.id))?;
        let store = &look.app.store;
        let spooled = views
            .spooled(store)
            .iter()
            .filter(|dispatch| dispatch.facts.iter().any(|fact| fact.id() == Some(&self.spec.id)));
        let mut keys: Vec<_> = spooled.map(|dispatch| SessionKey::new(&dispatch.provider, &dispatch.session)).collect();
        keys.extend(sessions_with(store, &self.spec.id)?);
        keys.sort();
        keys.dedup();
        let is_callers = |key: &SessionKey| Some(&key.provider) == self.caller.provider.as_ref();
        let prefers_callers = keys.iter().any(is_callers);
        keys.retain(|key| {
            self.spec
                .provider
                .as_ref()
                .map_or(!prefers_callers || is_callers(key), |provider| *provider == key.provider)
        });
        Ok(keys)
    }

    fn search(&self, views: &mut Views, look: &mut Look<'_>) -> Result<Search> {
        let (home, mut found, mut expecting) = (self.home_sessions(), Vec::new(), None);
        for key in &home {
            listen(look, key)?;
            let roster = views.roster(&look.app.store, key)?;
            let from = self.caller.subagent.as_deref().filter(|_| self.caller.session.as_ref() == Some(&key.session));
            match roster.resolve(&self.spec.id, from) {
                Resolved::One(id) => found.push((key.clone(), id)),
                Resolved::Many(names) => {
                    return Err(Error::new(format_args!("could mean {}: name one", names.join(" or "))));
                }
                Resolved::Spawning(_) => return Ok(Search::NotYet(Some(key.clone()))),
                Resolved::Unknown if self.spec.is_path() && !roster.agents.is_empty() => expecting = Some(key.clone()),
                Resolved::Unknown => {}
            }
        }
        if found.is_empty() {
            for key in self.other_sessions(views, look)? {
                listen(look, &key)?;
                match views.roster(&look.app.store, &key)?.resolve(&self.spec.id, None) {
                    Resolved::One(id) if id == self.spec.id || home.is_empty() => found.push((key, id)),
                    _ => {}
                }
            }
        }
        for (key, id) in &mut found {
            *key = follow_moves(views, look, key.clone(), id)?;
        }
        found.dedup();
        match (found.pop(), found.pop()) {
            (None, _) => Ok(Search::NotYet(expecting)),
            (Some((key, id)), None) => Ok(Search::Found(key, id)),
            (Some((one, _)), Some((other, _))) => Err(Error::new(format_args!(
                "is an agent of {} session {} and of {} session {}: pass provider and session",
                one.provider, one.session, other.provider, other.session
            ))),
        }
    }

    fn not_yet(&self, expecting: Option<&SessionKey>, views: &mut Views, look: &mut Look<'_>) -> Result<Observation> {
        let store = &look.app.store;
        let may_have_it = expecting.map(|key| views.roster(store, key).map(|roster| roster.has_unnamed_worker()));
        if !look.has_reached(UNOBSERVED_AFTER.after(look.began)) || may_have_it.transpose()? == Some(true) {
            let seen = Seen { hint: Some("no hook has reported this handle yet".into()), ..Seen::default() };
            return Ok(Observation::new(Readiness::Pending, seen).in_state("unknown"));
        }
        let provider = self.spec.provider.as_deref().or(self.caller.provider.as_deref());
        let why = match listing::has_events_from(store, provider)? {
            true => "no hook has seen this agent: check the handle against list_agents (waitfold agents)".into(),
            false => {
                let advice = provider
                    .and_then(|name| hosts::find(name).ok())
                    .map_or("hooks may need trust in the host", |host| host.hook_advice());
                format!("no hook event has ever arrived: {advice}; waitfold doctor checks the set-up")
            }
        };
        Ok(Observation::new(Readiness::Missing(why), Seen::default()))
    }

    /// Whether the caller, as far as we know, is the parent that the host will hand the report to.
    fn gets_report_anyway(&self, key: &SessionKey, agent: &Agent) -> bool {
        let is_elsewhere = self.caller.session.as_ref().is_some_and(|session| *session != key.session);
        let is_known = self.caller.is_main || self.caller.subagent.is_some();
        let is_another = is_elsewhere || (is_known && self.caller.subagent != agent.profile.parent);
        !is_another && hosts::find(&key.provider).is_ok_and(|host| host.repeats_reports())
    }

    fn describe(
        &self,
        key: &SessionKey,
        agent: &Agent,
        assessment: Assessment,
        look: &Look<'_>,
    ) -> Result<Observation> {
        let mut cursor = assessment.cursor(agent, agent.cursor.unwrap_or_default());
        let mut state = assessment.state;
        let mut readiness = self.spec.readiness(state, cursor);
        if readiness != Readiness::Ready
            && self.spec.accepts(State::Running)
            && agent.started_at >= look.began
            && cursor > self.spec.after
        {
            // It ran, though too briefly for a look to catch it.
            (readiness, state, cursor) = (Readiness::Ready, State::Running, (cursor - 1).max(self.spec.after + 1));
        }
        // Its host will not run it again, so the answer that it gave can never become the final one.
        if readiness == Readiness::Ready && self.spec.states.is_none() && !assessment.unreported.is_empty() {
            readiness = Readiness::Failed;
        }
        let is_resolved = readiness != Readiness::Pending;
        let ending = assessment.ending.filter(|_| is_resolved && state.is_settled());
        let awaits_this_stop = !is_resolved && self.spec.accepts(State::Stopped) && cursor > self.spec.after;
        let interim = assessment.interim.filter(|_| awaits_this_stop);
        let report = ending.as_ref().or(interim.as_ref()).and_then(|ending| ending.report.as_deref());
        let is_undelivered = ending.as_ref().is_some_and(|ending| ending.is_undelivered);
        // A host may hold back the report of an agent that it counts as still at work.
        let is_undelivered = is_undelivered || interim.is_some();
        let is_repeated = !self.details && !is_undelivered && self.gets_report_anyway(key, agent);
        let shown =
            report.map(|report| if is_repeated { text::head(report, REPEATED_CHARACTERS) } else { report.into() });
        let cut =
            (shown.as_deref() != report).then(|| "cut: the host sends the whole report, and so does details".into());
        let hint = match (state, &assessment.awaits) {
            _ if is_resolved => None,
            (State::Idle, Some(task)) => Some(format!(
                "its turn is over, but {task} of its own is live; states [idle, stopped] would not wait for that"
            )),
            (State::Blocked, _) => Some("it is at a permission prompt".into()),
            _ if state.is_settled() => Some("it has not been given work since".into()),
            _ => Some("still at work: continue_wait with a new timeout, or stall to catch silence".into()),
        };
        let interim_note = assessment.awaits.as_ref().filter(|_| interim.is_some()).map(|task| {
            format!("interim: it has answered, but {task} of its own still runs; continue_wait waits for that to end")
        });
        let note = ending
            .as_ref()
            .filter(|_| state != State::Stopped || report.is_none())
            .and_then(|ending| ending.evidence.clone())
            .or(interim_note)
            .or(cut);
        let unreported = (!assessment.unreported.is_empty())
            .then(|| format!("after its answer, {}", assessment.unreported.join(", and ")));
        let unread = "after its answer, it was sent a message, which it will not read without a follow-up task";
        let unreported = unreported.or_else(|| assessment.has_unread_message.then(|| unread.into()));
        let seen = Seen {
            id: Some(agent.id.clone()),
            result: shown.map(Into::into),
            note: unreported.into_iter().chain(note).reduce(|first, second| format!("{first}; {second}")),
            hint,
            cursor: is_resolved.then_some(cursor),
            last_observed_at: Some(assessment.active_at.as_second()),
            ..Seen::default()
        };
        let Spec { states, after, stall, .. } = &self.spec;
        let can_only_settle =
            !state.is_settled() && stall.is_none() && states.iter().flatten().all(|state| state.is_settled());
        let has_started = state == State::Running && readiness == Readiness::Ready;
        Ok(Observation {
            identity: Some(format!("{key:?} {:?} {states:?} {after} {stall:?}", agent.id)),
            raw: self
                .details
                .then(|| json!({"provider": key.provider, "session": key.session, "profile": agent.profile})),
            interim: interim.as_ref().map(|ending| {
                text::fingerprint(format!("{} {:?} {:?}", agent.endings, ending.turn, ending.report).as_bytes())
            }),
            held_by: can_only_settle.then(|| scope::participant(&key.provider, &key.session, Some(&agent.id))),
            ..Observation::new(readiness, seen)
                .in_state(state.name())
                .then(Checkpoint::of(&self.progress(cursor))?)
                .final_if(has_started)
        })
    }
}

fn listen(look: &mut Look<'_>, key: &SessionKey) -> Result<()> {
    look.log(&key.agents())?;
    look.log(&key.own()).map(drop)
}

/// The session that the agent is in now, which is then listened to.
fn follow_moves(views: &mut Views, look: &mut Look<'_>, mut key: SessionKey, id: &str) -> Result<SessionKey> {
    let mut passed = Vec::new();
    loop {
        listen(look, &key)?;
        let agent = views.roster(&look.app.store, &key)?.agents.get(id);
        let Some(next) = agent.and_then(|agent| agent.moved_to.clone()).filter(|next| !passed.contains(next)) else {
            return Ok(key);
        };
        passed.push(std::mem::replace(&mut key.session, next));
    }
}

impl Source for AgentSource {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        let shared = self.views.clone();
        let views = &mut *lock(&shared);
        views.enter_round(look.round);
        let store = &look.app.store;
        look.on_change(Views::spool_path(store)?);
        let (key, id) = match self
            .found
            .clone()
            .map_or_else(|| self.search(views, look), |(key, id)| Ok(Search::Found(key, id)))?
        {
            Search::Found(key, id) => self.found.insert((key, id)).clone(),
            Search::NotYet(expecting) => return self.not_yet(expecting.as_ref(), views, look),
        };
        let key = follow_moves(views, look, key, &id)?;
        let mut judged = views.judge(store, &key, &id, look.now)?;
        // The host's records were read after the log. If they say that it has settled, no hook may have come between.
        let rests_on_records =
            judged.as_ref().is_some_and(|(_, judged)| judged.assessment.state.is_settled() && !judged.paths.is_empty());
        if rests_on_records && views.refresh(store, &key)? {
            judged = views.judge(store, &key, &id, look.now)?;
        }
        let Some((agent, judgement)) = judged else {
            self.found = None;
            return self.not_yet(None, views, look);
        };
        let assessment = judgement.assessment.with_stall(self.spec.stall, look.now);
        judgement.paths.into_iter().for_each(|path| look.on_change(path));
        let host_check = (agent.host.is_some() && !assessment.state.is_settled()).then(|| HOST_CHECK.after(look.now));
        assessment.recheck_at.into_iter().chain(host_check).for_each(|at| look.again_at(at));
        self.describe(&key, &agent, assessment, look)
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        Checkpoint::of(&self.progress(self.spec.after))
    }
}
