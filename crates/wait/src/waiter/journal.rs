//! One call's record in the log: that it waits, how far it has come, and what continues it.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use waitfold_core::observation::Memory;
use waitfold_core::outcome::{Outcome, Progress, SavedOutcome, Status};
use waitfold_core::plan::{Plan, Slot};
use waitfold_core::request::Request;
use waitfold_core::scope::Caller;
use waitfold_core::wait::deadlock::Dependence;
use waitfold_core::wait::{Verdict, Wait};
use waitfold_core::{Cursor, Result, Span, text};
use waitfold_store::lease::Lease;
use waitfold_store::live;
use waitfold_store::log::Draft;
use waitfold_store::store::{BUSY_TIMEOUT, Store};
use waitfold_sys::backoff::Backoff;
use waitfold_sys::trace::Trace;

use super::Call;
use crate::reactor::Look;
use crate::stored::deadlock::{self, Blocked};
use crate::stored::{self, Activity, Holder, Part, REPLY_PATIENCE, wakes};

/// A busy store must not keep a wait from its conditions, so writing is tried briefly and again later.
const BRIEF_PATIENCE: Duration = Duration::from_millis(20);
/// Hundreds of waits that all kept trying would be what keeps the store busy.
const RETRIES: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(4));
/// Progress is only for showing, and each write is synced to the disk.
const PROGRESS_EVERY: Span = Span::seconds(1);
/// A checkpoint that only saves work, such as an offset in a growing log, is stored no more often than this.
const CHECKPOINT_EVERY: Span = Span::seconds(30);
const AWAITS_SHOWN: usize = 3;

/// What the last write said.
struct Written {
    at: Timestamp,
    progress: Progress,
    dependence: Option<Dependence>,
}

/// After a write has failed.
struct Retry {
    backoff: Backoff,
    failed_at: Timestamp,
    pause: Duration,
}

/// The conditions whose memory is newer than the copy in the log. A call that resumes after a kill starts from that copy.
#[derive(Default)]
struct Unsaved {
    slots: BTreeSet<Slot>,
    /// One of them has changed its state.
    is_urgent: bool,
    /// What the log is known to have.
    saved: HashMap<Slot, Memory>,
}

pub struct Journal {
    caller: Caller,
    /// The name under which its caller is held up by this call.
    participant: Option<String>,
    /// Set once the request is in the log.
    id: Option<String>,
    /// The request, while writing it is being tried. A try that failed may have stored it.
    unsent: Option<(String, Draft)>,
    /// The stored wait whose result this call takes to the agent, so that the agent need not be woken for it.
    collects: Option<String>,
    /// Its deadline is that stored wait's own.
    keeps_deadline: bool,
    is_background: bool,
    /// Someone has cancelled the wait. A signal to its process does not do that.
    is_cancelled: bool,
    lease: Option<Lease>,
    /// Where the log stood when this call began to count as waiting. Only a later request to cancel is meant for it.
    opened_at: Option<Cursor>,
    written: Option<Written>,
    unsaved: Unsaved,
    retry: Option<Retry>,
    /// What `close` leaves for after the reply.
    closing: Vec<Draft>,
}

/// The first of these conditions, as a listing names them.
fn first_names(wait: &Wait, slots: impl Iterator<Item = Slot>) -> Vec<String> {
    let cards = slots.take(AWAITS_SHOWN).map(|slot| wait.card(slot));
    cards.map(|card| format!("{} {}", card.kind, text::head(&card.title(), 80))).collect()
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
            is_cancelled: false,
            lease: None,
            opened_at: None,
            written: None,
            unsaved: Unsaved::default(),
            retry: None,
            closing: Vec::new(),
        }
    }

    /// Notes what the log has already, so that a call which resumes a stored wait writes only what changes.
    pub fn start_from(&mut self, plan: &Plan) {
        let memories = plan.conditions.iter().map(|condition| condition.memory.clone());
        self.unsaved = Unsaved { saved: memories.enumerate().collect(), ..Unsaved::default() };
    }

    /// Known once the log shows the call as waiting.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref().filter(|_| self.written.is_some())
    }

    /// What the wait remembers of `slot` may have changed. Says whether the journal needs a look for that.
    pub fn note_progress(&mut self, slot: Slot, is_urgent: bool) -> bool {
        let is_first = self.unsaved.slots.is_empty();
        self.unsaved.slots.insert(slot);
        self.unsaved.is_urgent |= is_urgent;
        is_first || is_urgent
    }

    fn activity(&self, wait: &Wait) -> Activity {
        let pending = (0..wait.plan().targets).filter(|slot| !wait.observation(*slot).is_resolved());
        Activity {
            caller: self.caller.clone(),
            awaits: first_names(wait, pending),
            waited_for: Vec::new(),
            progress: wait.progress(),
            deadline: wait.plan().deadline,
            status: None,
            next: None,
            is_indexed: true,
        }
    }

    /// Brings the log up to date, and sees whether the wait has been cancelled or can never end.
    pub fn look(&mut self, look: &mut Look<'_>, wait: &Wait) -> Result<Option<Verdict>> {
        let dependence = self.participant.as_ref().and_then(|_| wait.dependence());
        if self.is_write_due(look, wait, &dependence) {
            let written = self.write(look, wait, dependence);
            let is_transient = written.as_ref().is_err_and(|error| error.is_transient());
            written.or_trace("record the wait");
            let mut backoff = self.retry.take().map_or(RETRIES, |retry| retry.backoff);
            if is_transient {
                let pause = backoff.next_pause();
                look.again_at(look.now + pause);
                self.retry = Some(Retry { backoff, failed_at: look.now, pause });
            }
        }
        let (Some(id), Some(opened_at)) = (&self.id, self.opened_at) else { return Ok(None) };
        let cancel = Part::Cancel.of(id);
        if look.log(&cancel)?.last(&cancel)?.is_some_and(|event| event.seq > opened_at) {
            self.is_cancelled = true;
            return Ok(Some(Verdict::new(Status::Cancelled, "it was cancelled")));
        }
        let is_dependent = self.written.as_ref().is_some_and(|written| written.dependence.is_some());
        match self.participant.as_ref().filter(|_| is_dependent) {
            Some(own) => Ok(deadlock::closed_by(own, look)?.map(Verdict::from)),
            None => Ok(None),
        }
    }

    fn is_write_due(&mut self, look: &mut Look<'_>, wait: &Wait, dependence: &Option<Dependence>) -> bool {
        let Unsaved { slots, is_urgent, saved } = &mut self.unsaved;
        slots.retain(|slot| saved.get(slot) != Some(&wait.plan().conditions[*slot].memory));
        *is_urgent &= !slots.is_empty();
        let is_due = match &self.written {
            None => !wait.plan().holds_secret(),
            Some(written) => {
                *is_urgent
                    || written.dependence != *dependence
                    || (written.progress != wait.progress() && look.has_reached(PROGRESS_EVERY.after(written.at)))
                    || (!slots.is_empty() && look.has_reached(CHECKPOINT_EVERY.after(written.at)))
            }
        };
        // A failure that lies in the future came before the clock was set back.
        is_due
            && self
                .retry
                .as_ref()
                .is_none_or(|retry| retry.failed_at > look.now || look.has_reached(retry.failed_at + retry.pause))
    }

    fn write(&mut self, look: &Look<'_>, wait: &Wait, dependence: Option<Dependence>) -> Result<()> {
        let store = &look.app.store;
        let lease = match &self.lease {
            Some(lease) => lease,
            None => self.lease.insert(Lease::temporary(store)?),
        };
        let lease = lease.name().to_owned();
        let mut drafts = Vec::new();
        let id = match self.id.clone() {
            Some(id) => id,
            None => {
                let (id, request) = self.request(store, wait)?;
                drafts.push(request);
                id
            }
        };
        let memory_of = |slot: Slot| &wait.plan().conditions[slot].memory;
        for slot in &self.unsaved.slots {
            drafts.push(Draft::new(Part::Memory.of(&id).and(&slot.to_string()), memory_of(*slot))?);
        }
        let earlier = self.written.as_ref();
        if let Some(agent) = &self.participant
            && earlier.and_then(|written| written.dependence.as_ref()) != dependence.as_ref()
        {
            let blocked = Blocked { lease: lease.clone(), dependence: dependence.clone() };
            drafts.push(Draft::new(Part::Blocked.of(agent), &blocked)?);
        }
        if earlier.is_none() {
            let holder = Holder { caller: self.caller.clone(), is_background: self.is_background };
            let subject = Part::Holder.of(&id).and(&lease);
            drafts.extend([Draft::new(subject.clone(), &holder)?, live::entry(&subject)]);
        }
        drafts.push(Draft::new(Part::State.of(&id), &self.activity(wait))?);

        let cursor = store.append(&drafts, BRIEF_PATIENCE)?;
        self.opened_at = self.opened_at.or(cursor);
        self.id = Some(id);
        self.unsent = None;
        self.written = Some(Written { at: look.now, progress: wait.progress(), dependence });
        self.unsaved.is_urgent = false;
        for slot in std::mem::take(&mut self.unsaved.slots) {
            self.unsaved.saved.insert(slot, memory_of(slot).clone());
        }
        Ok(())
    }

    /// The id and the event of this call's request, which are the same for every try.
    fn request(&mut self, store: &Store, wait: &Wait) -> Result<(String, Draft)> {
        if let Some(unsent) = &self.unsent {
            return Ok(unsent.clone());
        }
        let request = wait.plan().whole_request();
        let unsent = stored::draft(store, &request)?;
        self.start_from(wait.plan());
        Ok(self.unsent.insert(unsent).clone())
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

    /// Stores the continuation under a new id, with `receipts`, and says whether it did. If not, the outcome keeps the
    /// whole request.
    pub fn close(&mut self, store: &Store, wait: &Wait, outcome: &mut Outcome, receipts: Vec<Draft>) -> bool {
        if self.is_background && outcome.status == Status::Cancelled && !self.is_cancelled {
            // Only its process was told to end. The wait stands, for another process to take up.
            return false;
        }
        let whole = outcome.continue_wait.clone();
        let is_stored = self.store_ending(store, wait, outcome, receipts).or_trace("store the continuation").is_some();
        if !is_stored {
            outcome.continue_wait = whole;
        }
        is_stored
    }

    /// What the caller need not wait for is left to `finish`.
    fn store_ending(
        &mut self,
        store: &Store,
        wait: &Wait,
        outcome: &mut Outcome,
        mut drafts: Vec<Draft>,
    ) -> Result<()> {
        let mut next = None;
        if let Some(request) = outcome.continue_wait.as_mut().filter(|_| !wait.plan().holds_secret()) {
            let (id, draft) = stored::draft(store, request)?;
            *request = Request::resuming(&id);
            drafts.push(draft);
            next = Some(id);
        }
        if let Some(id) = &self.id {
            if self.is_background {
                drafts.push(Draft::new(Part::Result.of(id), &SavedOutcome::of(outcome)?)?);
            }
            let waited_for = first_names(wait, 0..wait.plan().targets);
            let ended = Activity { status: Some(outcome.status), next, waited_for, ..self.activity(wait) };
            self.closing.push(Draft::new(Part::State.of(id), &ended)?);
        }
        if let Some(id) = self.collects.take().filter(|_| self.answers_stored_wait(outcome)) {
            self.closing.push(wakes::collection(&id)?);
        }
        if drafts.is_empty() {
            return Ok(());
        }
        drafts.append(&mut self.closing);
        store.append(&drafts, if self.is_background { BUSY_TIMEOUT } else { REPLY_PATIENCE }).map(drop)
    }

    pub fn finish(&mut self, store: &Store) {
        if !self.closing.is_empty() {
            store.append(&std::mem::take(&mut self.closing), REPLY_PATIENCE).or_trace("record the wait's end");
        }
        self.lease = None;
    }
}
