//! Handing over what a condition offers. A wait in the background hands over nothing, since no caller is there to take it.

use std::sync::{Condvar, Mutex};

use jiff::Timestamp;
use waitfold_core::Result;
use waitfold_core::observation::Readiness;
use waitfold_core::outcome::Status;
use waitfold_core::plan::Slot;
use waitfold_core::wait::{Step, Verdict};
use waitfold_store::log::{Draft, END, Filter, Subject};
use waitfold_store::store::BUSY_TIMEOUT;
use waitfold_store::store::Store;
use waitfold_sys::lock;
use waitfold_sys::trace::Trace;

use super::{Waiter, Watcher};
use crate::source::{Delivery, Offer};

/// The recipients whose results are being sent. A new wait of theirs blocks until that is over, so that it neither
/// repeats nor misses anything.
static DELIVERING: Mutex<Vec<String>> = Mutex::new(Vec::new());
static SETTLED: Condvar = Condvar::new();

/// Keeps recipients in `DELIVERING` until it is dropped, so that even a panic lets their next waits go on.
struct Delivering(Vec<String>);

impl Delivering {
    fn to(recipients: Vec<String>) -> Self {
        lock(&DELIVERING).extend(recipients.iter().cloned());
        Self(recipients)
    }
}

impl Drop for Delivering {
    fn drop(&mut self) {
        let mut delivering = lock(&DELIVERING);
        for recipient in &self.0 {
            if let Some(index) = delivering.iter().position(|id| id == recipient) {
                delivering.swap_remove(index);
            }
        }
        SETTLED.notify_all();
    }
}

/// The slots whose sources make offers.
pub(super) fn offers(watchers: &mut [Watcher]) -> Vec<Slot> {
    let mut slots = Vec::new();
    for (slot, offer) in watchers.iter_mut().enumerate().filter_map(|(slot, watcher)| Some((slot, offer(watcher)?))) {
        drop(SETTLED.wait_while(lock(&DELIVERING), |recipients| recipients.iter().any(|id| id == offer.recipient())));
        slots.push(slot);
    }
    slots
}

fn offer(watcher: &mut Watcher) -> Option<&mut dyn Offer> {
    if let Watcher::Local(source) = watcher { source.offer() } else { None }
}

/// Undoes the last receipt on `subject`. Receipts are stored before the result is sent, so that the caller's next wait
/// sees them.
fn retract(store: &Store, subject: Subject) -> Result<()> {
    let log = store.log()?;
    match &log.read_back(Filter::Only(&subject), END, 2)?[..] {
        [_, earlier] => store.publish(Draft { subject, body: earlier.body.clone(), expected: None }).map(drop),
        [only] => log.delete(&[(subject, only.seq)], BUSY_TIMEOUT).map(drop),
        _ => Ok(()),
    }
}

impl Waiter {
    fn with_offer<T>(&mut self, slot: Slot, act: impl FnOnce(&mut dyn Offer, &Store) -> T) -> Option<T> {
        let offer = offer(self.watchers.get_mut(slot)?).filter(|_| !self.is_background)?;
        Some(act(offer, &self.app.store))
    }

    /// Takes what `verdict` rests on, all or nothing. Gives the verdict that then holds.
    pub(super) fn take_offers(&mut self, verdict: Verdict, now: Timestamp) -> Option<Verdict> {
        if !matches!(verdict.status, Status::Matched | Status::Interrupted) {
            return Some(verdict);
        }
        let mut taken = Vec::new();
        for slot in self.offers.clone() {
            if !self.wait.is_decisive(slot) {
                continue;
            }
            let take =
                |offer: &mut dyn Offer, store: &Store| offer.take(store).unwrap_or_else(|error| Some(error.into()));
            let Some(observation) = self.with_offer(slot, take).flatten() else { continue };
            if observation.readiness == Readiness::Ready {
                self.wait.observe(slot, observation, now);
                taken.push(slot);
                continue;
            }
            for slot in taken {
                self.settle(slot, Delivery::Lost);
            }
            self.withhold_offers(now);
            self.wait.observe(slot, observation, now);
            // Not only the offers: a state that the verdict could do without may now have to confirm it.
            self.due.extend(0..self.watchers.len());
            return if let Step::End(verdict) = self.wait.decide(now) { Some(verdict) } else { None };
        }
        Some(verdict)
    }

    /// What was offered and not taken is not ready.
    pub(super) fn withhold_offers(&mut self, now: Timestamp) {
        for slot in self.offers.clone() {
            if let Some(observation) = self.with_offer(slot, |offer, _| offer.untaken()).flatten() {
                self.wait.observe(slot, observation, now);
            }
        }
    }

    /// Whether the result hands over something that its caller must not miss.
    pub fn is_handing_over(&mut self) -> bool {
        let is_at_stake = |offer: &mut dyn Offer, _: &Store| offer.is_at_stake();
        self.has_readable_result
            && self.offers.clone().into_iter().any(|slot| self.with_offer(slot, is_at_stake) == Some(true))
    }

    /// Has `send` give the result to the caller. If it says that the caller did not get it, all that was taken goes back.
    pub fn deliver<F: Into<Delivery>>(&mut self, send: impl FnOnce() -> F) {
        let slots = self.offers.clone();
        let recipients: Vec<String> =
            slots.iter().filter_map(|slot| self.with_offer(*slot, |offer, _| offer.recipient().into())).collect();
        let _delivering = Delivering::to(recipients);
        let sent = send().into();
        let delivery = if self.has_readable_result { sent } else { Delivery::Lost };
        self.settle_all(delivery);
        if delivery == Delivery::Lost {
            for subject in std::mem::take(&mut self.receipted) {
                retract(&self.app.store, subject).or_trace("take back a receipt");
            }
        }
    }

    pub(super) fn settle_all(&mut self, delivery: Delivery) {
        for slot in std::mem::take(&mut self.offers) {
            self.settle(slot, delivery);
        }
    }

    /// A failure here is only traced: at worst, the next wait delivers the same thing again.
    fn settle(&mut self, slot: Slot, delivery: Delivery) {
        self.with_offer(slot, |offer, store| offer.settle(store, delivery).or_trace("settle an offer"));
    }
}
