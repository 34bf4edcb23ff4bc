//! Watches for the caller's turn. Looking only keeps the member in the queue.
//! The turn is claimed when the result is delivered.

use serde_json::json;
use waitfold_core::Result;
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::turn::Turn;
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::outcome::AVAILABLE;
use waitfold_core::rooms::{Identity, Marks, Observed, Position, Room, RuleContext, TurnReport};
use waitfold_store::lease::Lease;
use waitfold_store::store::Store;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::{Delivery, Observer, Offer, Source, Start};

use crate::rooms::{self, Place, RoomClient, RoomLog};

struct TurnSource {
    spec: Turn,
    who: Identity,
    place: Place,
    is_background: bool,
    /// What the member had been told when this wait began. Set once it has joined.
    told: Option<Marks>,
    /// The turn that the member already held when it began to wait for events.
    holding: Option<u64>,
    /// Held while this wait would take the turn at once.
    lease: Option<Lease>,
    /// The room has recorded `lease`, so a different lease there belongs to a newer wait.
    is_registered: bool,
    /// What to show if the turn is there but the wait ends without it.
    unclaimed: Option<TurnReport>,
    claimed: Option<u64>,
    /// The marks to store once the last observation has been delivered.
    pending_marks: Marks,
}

pub fn start(spec: &mut Turn, start: &Start<'_>) -> Result<Observer> {
    let client = RoomClient::new(start.app, start.caller, spec.agent.as_deref(), spec.room.as_deref())?;
    spec.agent = Some(client.who.id.clone());
    Ok(Observer::Local(Box::new(TurnSource {
        spec: spec.clone(),
        place: client.place()?.clone(),
        who: client.who,
        is_background: start.is_background,
        told: None,
        holding: start.checkpoint()?,
        lease: None,
        is_registered: false,
        unclaimed: None,
        claimed: None,
        pending_marks: Marks::default(),
    })))
}

fn observation(readiness: Readiness, state: &'static str, report: TurnReport) -> Observation {
    let seen = Seen { result: Some(json!(report)), room: Some(Box::new(Observed::Turn(report))), ..Seen::default() };
    Observation::new(readiness, seen).in_state(state)
}

impl TurnSource {
    /// Whether a newer wait of the same member has taken this one's place.
    fn is_replaced(&self, room: &Room) -> bool {
        let Some(own) = &self.lease else { return false };
        let Some(member) = room.member(&self.who.id) else { return false };
        let registered = if self.is_background { &member.background_wait } else { &member.blocking_wait };
        self.is_registered && registered.as_ref().is_some_and(|registered| own.name() != registered)
    }

    /// Joins the room on the first look, and keeps this wait registered in its queue.
    fn register(&mut self, look: &Look<'_>) -> Result<Room> {
        let store = &look.app.store;
        if !look.is_decisive {
            self.lease = None;
            self.is_registered = false;
        } else if self.lease.is_none() && !look.is_last {
            self.lease = Some(Lease::temporary(store)?);
        }
        let room_log = RoomLog::new(store, &self.place.key);
        let id = &self.who.id;
        let changed = room_log.change(|room, context| {
            if self.told.is_none() && !room.is_closed() {
                room_log.admit(room, &self.place, &self.who, context)?;
                if !self.spec.listen {
                    room.renew(&self.who, context);
                }
            }
            if let Some(lease) = &self.lease
                && self.holding.is_none()
                && !self.is_replaced(room)
                && room.owner() != Some(id)
                && !room.is_closed()
            {
                room.register_wait(id, lease.name(), self.is_background, self.spec.park, context);
            }
            Ok(None)
        });
        let room = changed?.room;
        self.is_registered |= self.lease.is_some() && room.owner() != Some(id) && self.holding.is_none();
        if self.told.is_none() {
            let told = room_log.marks(&room, id)?;
            let context = rooms::rule_context(store);
            let is_holder =
                room.living_owner(context) == Some(id) && !room.is_held_by_another_shell(&self.who, context);
            let is_known = is_holder && told.granted == room.turn_id;
            if self.holding.is_none() && self.spec.listen && is_known {
                self.holding = Some(room.turn_id);
            }
            self.told = Some(told);
        }
        Ok(room)
    }

    fn observe(&mut self, room: &Room, context: RuleContext<'_>) -> Observation {
        let position = room.position(&self.who.id, self.spec.park, context);
        let told = self.told.clone().unwrap_or_default();
        let report = room.not_your_turn(position, context);
        self.unclaimed = None;
        self.pending_marks = Marks::default();
        match position {
            Position::Closed => observation(Readiness::Failed, "closed", report),
            Position::Holding if self.holding == Some(room.turn_id) => {
                observation(Readiness::Pending, "your_turn", room.your_turn(None, false, context))
            }
            _ if self.holding.is_some() => {
                let report = room.not_yet("lost_turn", context);
                let seen = Seen {
                    result: Some(json!(report)),
                    room: Some(Box::new(Observed::LostTurn(report))),
                    ..Seen::default()
                };
                Observation::new(Readiness::Failed, seen).in_state("lost_turn").then(Checkpoint::default())
            }
            Position::Outside => {
                let error = Some(format!("{} has been removed from the room", self.who.id));
                let seen = Seen { error, room: Some(Box::new(Observed::Removed)), ..Seen::default() };
                Observation::new(Readiness::Failed, seen).in_state("removed")
            }
            _ if self.is_replaced(room) => {
                observation(Readiness::Failed, "superseded", room.not_yet("superseded", context))
            }
            Position::Holding if room.is_held_by_another_shell(&self.who, context) => {
                observation(Readiness::Pending, "not_yet", room.not_yet("held_by_another_shell", context))
            }
            Position::Holding => {
                self.pending_marks.granted = room.turn_id;
                observation(Readiness::Ready, "your_turn", room.your_turn(None, told.granted != room.turn_id, context))
            }
            Position::Available => {
                self.unclaimed = Some(report.clone());
                observation(Readiness::Ready, AVAILABLE, report)
            }
            Position::Takeover(_) | Position::Declining => {
                self.pending_marks.offer = room.offer(position).filter(|offer| Some(offer) != told.offer.as_ref());
                let readiness = if self.pending_marks.offer.is_some() { Readiness::Failed } else { Readiness::Pending };
                observation(
                    readiness,
                    if position == Position::Declining { "parked" } else { "takeover_available" },
                    report,
                )
            }
            Position::NotYet => {
                let owner = room.owner().filter(|owner| *owner != self.who.id).and_then(|owner| room.member(owner));
                let held_by = owner.and_then(|owner| owner.participant.clone());
                Observation { held_by, ..observation(Readiness::Pending, "not_yet", report) }
            }
        }
    }

    fn watch(&mut self, look: &mut Look<'_>) -> Result<Room> {
        look.log(&RoomLog::new(&look.app.store, &self.place.key).state())?;
        let room = self.register(look)?;
        let store = &look.app.store;
        let next = room.next_look(&self.who.id, rooms::rule_context(store));
        if let Some(at) = next {
            look.again_at(store.local_time(at));
        }
        Ok(room)
    }
}

impl Source for TurnSource {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        self.unclaimed = None;
        self.pending_marks = Marks::default();
        let room = self.watch(look)?;
        let identity = Some(format!("turn {} {}", self.place.key, self.who.id));
        Ok(Observation { identity, ..self.observe(&room, rooms::rule_context(&look.app.store)) })
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        Checkpoint::of(&self.holding)
    }

    fn offer(&mut self) -> Option<&mut dyn Offer> {
        Some(self)
    }
}

impl Offer for TurnSource {
    fn recipient(&self) -> &str {
        &self.who.id
    }

    fn take(&mut self, store: &Store) -> Result<Option<Observation>> {
        if self.unclaimed.is_none() {
            return Ok(None);
        }
        let lease_id = waitfold_sys::random_id(12);
        let context = rooms::rule_context(store);
        let changed = RoomLog::new(store, &self.place.key).change(|room, context| {
            if self.is_replaced(room) {
                return Ok(None);
            }
            Ok(room.claim(&self.who.id, self.spec.park, &lease_id, context).inspect(|_| room.note_shell(&self.who)))
        })?;
        let Some(grant) = &changed.event else { return Ok(Some(self.observe(&changed.room, context))) };
        self.claimed = Some(changed.room.turn_id);
        self.pending_marks.granted = changed.room.turn_id;
        Ok(Some(observation(Readiness::Ready, "your_turn", changed.room.your_turn(Some(grant), true, context))))
    }

    fn untaken(&self) -> Option<Observation> {
        let report = self.unclaimed.clone().filter(|_| self.claimed.is_none())?;
        Some(observation(Readiness::Pending, AVAILABLE, report))
    }

    fn is_at_stake(&self) -> bool {
        self.pending_marks != Marks::default()
    }

    /// If the reply was not received, no marks are stored, so the member's next wait repeats it at once.
    fn settle(&mut self, store: &Store, delivery: Delivery) -> Result<()> {
        let room_log = RoomLog::new(store, &self.place.key);
        let id = &self.who.id;
        let pending_marks = std::mem::take(&mut self.pending_marks);
        let claimed = self.claimed.take();
        if delivery == Delivery::Received {
            return room_log.mark(id, &pending_marks);
        }
        let Some(turn_id) = claimed else { return Ok(()) };
        if delivery == Delivery::Lost {
            return Ok(room_log.give_back(id, turn_id)?);
        }
        room_log.change(|room, _| {
            // Another wait of the same member may have reported the turn meanwhile.
            if room_log.marks(room, id)?.granted != turn_id {
                room.mark_unconfirmed(turn_id);
            }
            Ok(None)
        })?;
        Ok(())
    }
}
