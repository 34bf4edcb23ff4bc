//! One call's record in the log: that it waits, how far it has come, and what continues it.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::outcome::{Outcome, Progress, Status};
use waitfold_core::request::Request;
use waitfold_core::scope::Caller;
use waitfold_core::wait::deadlock::{self, Dependence};
use waitfold_core::wait::{Verdict, Wait};
use waitfold_core::{Cursor, Result, Span, text};

use super::{Activity, BLOCKED, CANCEL, HOLDER, Holder, REPLY_PATIENCE, RESULT, STATE, subject, wake};
use crate::lease::{self, Lease};
use crate::log::Draft;
use crate::store::{PATIENCE, Store};
use crate::wait::Call;
use crate::watch::Look;

/// A busy store must not keep a wait from its conditions, so writing is tried briefly and again later.
const BRIEF_PATIENCE: Duration = Duration::from_millis(20);
/// The pause doubles, since hundreds of waits that all kept trying would be what keeps the store busy.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// Progress is only for showing, and each write is synced to the disk.
const PROGRESS_EVERY: Span = Span::seconds(1);
const AWAITS_SHOWN: usize = 3;

/// The body of a `wait.blocked` event. It counts while the lease is held.
#[derive(Serialize, Deserialize)]
struct Blocked {
    lease: String,
    dependence: Option<Dependence>,
}

struct Written {
    at: Timestamp,
    progress: Progress,
    dependence: Option<Dependence>,
}

pub struct Journal {
    caller: Caller,
    /// The name under which its caller is held up by this call.
    participant: Option<String>,
    /// Set once the request is in the log.
    id: Option<String>,
    /// The request, while writing it is being tried. A try that failed may have stored some of it.
    unsent: Option<(String, Draft)>,
    /// The stored wait whose result this call takes to the agent, so that nothing need wake it for that.
    collects: Option<String>,
    /// Its deadline is that stored wait's own.
    keeps_deadline: bool,
    is_background: bool,
    /// Someone asked for it to end, which a signal to its process does not say.
    is_called_off: bool,
    lease: Option<Lease>,
    /// Where the log stood when this call began to count as waiting. Only a later request to cancel is meant for it.
    opened_at: Option<Cursor>,
    written: Option<Written>,
    /// After a write has failed: the pause before the next try, and when that ends.
    retry: Option<(Duration, Timestamp)>,
    /// What `close` leaves for after the reply.
    closing: Vec<Draft>,
}

impl Journal {
    pub fn new(call: &Call, request: &Request) -> Self {
        let keeps_conditions =
            !request.has_targets() && request.wake_on.is_none() && request.mode.is_none() && request.quorum.is_none();
        Self {
            caller: call.caller.clone(),
            participant: call.caller.participant().filter(|_| call.holds_up_caller),
            id: request.unchanged_id().map(Into::into),
            unsent: None,
            collects: request.resume.clone().filter(|_| call.holds_up_caller && keeps_conditions),
            keeps_deadline: request.timeout.is_none() && request.deadline.is_none(),
            is_background: !call.holds_up_caller,
            is_called_off: false,
            lease: None,
            opened_at: None,
            written: None,
            retry: None,
            closing: Vec::new(),
        }
    }

    /// Known once the log shows the call as waiting.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref().filter(|_| self.written.is_some())
    }

    fn activity(&self, wait: &Wait) -> Activity {
        let pending = (0..wait.plan().targets).filter(|slot| !wait.observation(*slot).is_resolved()).take(AWAITS_SHOWN);
        let awaits =
            pending.map(|slot| wait.card(slot)).map(|card| format!("{} {}", card.kind, text::head(&card.title(), 80)));
        Activity {
            caller: self.caller.clone(),
            awaits: awaits.collect(),
            progress: wait.progress(),
            deadline: wait.plan().deadline,
            status: None,
            next: None,
        }
    }

    /// Brings the log up to date, and sees whether the wait has been cancelled or can never end.
    pub fn look(&mut self, look: &mut Look<'_>, wait: &Wait) -> Result<Option<Verdict>> {
        let dependence = self.participant.as_ref().and_then(|_| wait.dependence());
        let is_due = match &self.written {
            None => !wait.plan().holds_secret(),
            Some(written) if written.dependence != dependence => true,
            Some(written) => written.progress != wait.progress() && look.has_reached(PROGRESS_EVERY.after(written.at)),
        };
        // A pause that ends further off than it is long began before the clock was set back.
        if is_due && self.retry.is_none_or(|(pause, at)| at > look.now + pause || look.has_reached(at)) {
            let pause = self.retry.map_or(FIRST_PAUSE, |(pause, _)| LONGEST_PAUSE.min(2 * pause));
            let may_pass = self.write(look, wait, dependence).is_err_and(|error| error.is_passing);
            self.retry = may_pass.then(|| (pause, look.now + pause));
            self.retry.iter().for_each(|(_, at)| look.again_at(*at));
        }
        let (Some(id), Some(opened_at)) = (&self.id, self.opened_at) else { return Ok(None) };
        let cancel = subject(CANCEL, id);
        if look.log(&cancel)?.last(&cancel)?.is_some_and(|event| event.seq > opened_at) {
            self.is_called_off = true;
            return Ok(Some(Verdict::new(Status::Cancelled, "it was cancelled")));
        }
        self.deadlock(look)
    }

    fn write(&mut self, look: &Look<'_>, wait: &Wait, dependence: Option<Dependence>) -> Result<()> {
        let store = &look.engine.store;
        let lease = match &self.lease {
            Some(lease) => lease,
            None => self.lease.insert(Lease::take(store)?),
        };
        let has_changed = self.written.as_ref().map_or(&None, |written| &written.dependence) != &dependence;
        let blocked = Blocked { lease: lease.name.clone(), dependence };
        let (id, request) = match self.id.clone() {
            Some(id) => (id, None),
            None => {
                let (id, draft) =
                    self.unsent.get_or_insert_with(|| super::draft(store, &wait.plan().whole_request())).clone();
                (id, Some(draft))
            }
        };
        let mut drafts: Vec<_> = request.into_iter().collect();
        drafts.extend(
            self.participant
                .as_ref()
                .filter(|_| has_changed)
                .map(|agent| Draft::new(subject(BLOCKED, agent), &blocked)),
        );
        if self.written.is_none() {
            let holder = Holder { caller: self.caller.clone(), is_background: self.is_background };
            drafts.push(Draft::new(subject(HOLDER, &id).and(&blocked.lease), &holder));
        }
        drafts.push(Draft::new(subject(STATE, &id), &self.activity(wait)));
        let cursor = store.append(&drafts, BRIEF_PATIENCE)?.unwrap_or_default();
        self.opened_at.get_or_insert(cursor);
        (self.id, self.unsent) = (Some(id), None);
        self.written = Some(Written { at: look.now, progress: wait.progress(), dependence: blocked.dependence });
        Ok(())
    }

    /// Of the waits in a cycle, the one that closed it reports it.
    fn deadlock(&self, look: &mut Look<'_>) -> Result<Option<Verdict>> {
        let is_dependent = self.written.as_ref().is_some_and(|written| written.dependence.is_some());
        let Some(own) = self.participant.as_ref().filter(|_| is_dependent) else { return Ok(None) };
        let (mut waiting, mut since, mut next) = (BTreeMap::new(), BTreeMap::new(), vec![own.clone()]);
        while let Some(agent) = next.pop() {
            let blocked = subject(BLOCKED, &agent);
            let Some(event) = look.log(&blocked)?.last(&blocked)?.filter(|_| !since.contains_key(&agent)) else {
                continue;
            };
            since.insert(agent.clone(), event.seq);
            let current =
                event.decode::<Blocked>().filter(|blocked| lease::is_held(&look.engine.store, &blocked.lease));
            if let Some(dependence) = current.and_then(|blocked| blocked.dependence) {
                next.extend(dependence.agents().cloned());
                waiting.insert(agent, dependence);
            }
        }
        let cycle =
            deadlock::cycle(own, &waiting).filter(|cycle| cycle.iter().all(|agent| since[*agent] <= since[own]));
        Ok(cycle.map(|cycle| {
            let names: Vec<_> = cycle.iter().filter_map(|agent| agent.rsplit(':').next()).collect();
            Verdict::new(
                Status::Failed,
                format_args!("deadlock: the waits of {} can only be ended by each other", names.join(", ")),
            )
        }))
    }

    /// Whether this is the answer that the stored wait would give. A short look at it, or a call that a person or the
    /// host's limit ended, leaves the agent still to be woken.
    fn answers_stored_wait(&self, outcome: &Outcome) -> bool {
        match outcome.status {
            Status::Matched | Status::Error => true,
            Status::Failed => !outcome.failed.is_empty(),
            Status::Interrupted => !outcome.triggered.is_empty(),
            Status::TimedOut => self.keeps_deadline,
            Status::Pending | Status::Cancelled => false,
        }
    }

    /// Stores the continuation under a new id, with `receipts`. What the caller need not wait for is left to `finish`.
    pub fn close(&mut self, store: &Store, wait: &Wait, outcome: &mut Outcome, mut receipts: Vec<Draft>) {
        if self.is_background && outcome.status == Status::Cancelled && !self.is_called_off {
            // Only its process was told to end. The wait stands, for another to take up.
            return;
        }
        let continuation = outcome
            .continue_wait
            .as_ref()
            .filter(|_| !wait.plan().holds_secret())
            .map(|request| super::draft(store, request));
        let next = continuation.as_ref().map(|(id, _)| id.clone());
        receipts.extend(continuation.map(|(_, draft)| draft));
        let whole = outcome.continue_wait.clone();
        outcome.continue_wait = next.as_deref().map(Request::resuming).or(outcome.continue_wait.take());
        // Nobody is there to hear the result of a wait in the background.
        receipts
            .extend(self.id.as_ref().filter(|_| self.is_background).map(|id| Draft::new(subject(RESULT, id), outcome)));
        let ended = Activity { status: Some(outcome.status), next, ..self.activity(wait) };
        self.closing.extend(self.id.as_ref().map(|id| Draft::new(subject(STATE, id), &ended)));
        let collected = self.collects.take().filter(|_| self.answers_stored_wait(outcome));
        self.closing.extend(collected.map(|id| wake::collection(&id)));
        if !receipts.is_empty() {
            receipts.append(&mut self.closing);
            let is_stored = store.append(&receipts, if self.is_background { PATIENCE } else { REPLY_PATIENCE }).is_ok();
            if !is_stored {
                outcome.continue_wait = whole;
            }
        }
    }

    pub fn finish(&mut self, store: &Store) {
        if !self.closing.is_empty() {
            let _ = store.append(&std::mem::take(&mut self.closing), REPLY_PATIENCE);
        }
        self.lease = None;
    }
}
