//! Watches for the caller's turn. A look only keeps its place in the queue; the claim is part of the delivery.

use serde_json::Value;
use waitfold_core::Result;
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::turn::Turn;
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::outcome::AVAILABLE;
use waitfold_core::rooms::{Identity, Marks, Position, Room, World};
use waitfold_store::lease::Lease;
use waitfold_store::store::Store;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::{Delivery, Observer, Offer, Source, Start};

use crate::rooms::{self, Ledger, Place, Visit};

struct TurnSource {
    spec: Turn,
    who: Identity,
    place: Place,
    is_background: bool,
    /// What the member had been told when this wait began. Set once it has joined.
    told: Option<Marks>,
    /// The turn that it listens through.
    holding: Option<u64>,
    /// Held while this wait would take the turn at once.
    lease: Option<Lease>,
    /// The lease has been entered in the room, so another one there is of a newer wait.
    is_entered: bool,
    /// What to show if the turn is there but the wait ends without it.
    unclaimed: Option<Value>,
    claimed: Option<u64>,
    /// What the last observation tells the member.
    telling: Marks,
}

pub fn start(spec: &mut Turn, start: &Start<'_>) -> Result<Observer> {
    let visit = Visit::new(start.app, start.caller, spec.agent.as_deref(), spec.room.as_deref())?;
    spec.agent = Some(visit.who.id.clone());
    Ok(Observer::Local(Box::new(TurnSource {
        spec: spec.clone(),
        place: visit.place()?.clone(),
        who: visit.who,
        is_background: start.is_background,
        told: None,
        holding: start.checkpoint()?,
        lease: None,
        is_entered: false,
        unclaimed: None,
        claimed: None,
        telling: Marks::default(),
    })))
}

fn showing(readiness: Readiness, state: &'static str, result: Value) -> Observation {
    Observation::new(readiness, Seen { result: Some(result), ..Seen::default() }).in_state(state)
}

impl TurnSource {
    fn is_replaced(&self, room: &Room) -> bool {
        let entered =
            room.member(&self.who.id).map(|member| if self.is_background { &member.alarm } else { &member.listener });
        let own = self.lease.as_ref().filter(|_| self.is_entered);
        own.zip(entered.and_then(Option::as_ref)).is_some_and(|(own, entered)| own.name() != entered)
    }

    /// Joins the room, or looks after it, and keeps the member in its queue.
    fn attend(&mut self, look: &Look<'_>) -> Result<Room> {
        let store = &look.app.store;
        if !look.is_decisive {
            (self.lease, self.is_entered) = (None, false);
        } else if self.lease.is_none() && !look.is_last {
            self.lease = Some(Lease::temporary(store)?);
        }
        let (ledger, id) = (Ledger::new(store, &self.place.key), &self.who.id);
        let changed = ledger.change(|room, world| {
            if self.told.is_none() && !room.is_closed() {
                ledger.admit(room, &self.place, &self.who, world)?;
                if !self.spec.listen {
                    room.renew(&self.who, world);
                }
            }
            if let Some(lease) = self.lease.as_ref().filter(|_| self.holding.is_none() && !self.is_replaced(room))
                && room.owner() != Some(id)
                && !room.is_closed()
            {
                room.listen(id, lease.name(), self.is_background, self.spec.park, world);
            }
            Ok(None)
        });
        let room = changed?.room;
        self.is_entered |= self.lease.is_some() && room.owner() != Some(id) && self.holding.is_none();
        if self.told.is_none() {
            let told = ledger.marks(&room, id)?;
            let is_known = room.living_owner(rooms::world(store)) == Some(id) && told.granted == room.turn_id;
            self.holding = self.holding.or((self.spec.listen && is_known).then_some(room.turn_id));
            self.told = Some(told);
        }
        Ok(room)
    }

    fn observe(&mut self, room: &Room, world: World<'_>) -> Observation {
        let (position, told) =
            (room.position(&self.who.id, self.spec.park, world), self.told.clone().unwrap_or_default());
        let mut standing = room.not_your_turn(position, world);
        (self.unclaimed, self.telling) = (None, Marks::default());
        match position {
            Position::Closed => showing(Readiness::Failed, "closed", standing),
            Position::Holding if self.holding == Some(room.turn_id) => {
                showing(Readiness::Pending, "your_turn", room.your_turn(None, false, world))
            }
            _ if self.holding.is_some() => {
                standing = room.not_your_turn(Position::NotYet, world);
                standing["reason"] = "lost_turn".into();
                showing(Readiness::Failed, "lost_turn", standing).then(Checkpoint::default())
            }
            Position::Outside => {
                let error = Some(format!("{} has been removed from the room", self.who.id));
                Observation::new(Readiness::Failed, Seen { error, ..Seen::default() }).in_state("removed")
            }
            _ if self.is_replaced(room) => {
                standing = room.not_your_turn(Position::NotYet, world);
                standing["reason"] = "superseded".into();
                showing(Readiness::Failed, "superseded", standing)
            }
            Position::Holding => {
                self.telling.granted = room.turn_id;
                showing(Readiness::Ready, "your_turn", room.your_turn(None, told.granted != room.turn_id, world))
            }
            Position::Available => {
                self.unclaimed = Some(standing.clone());
                showing(Readiness::Ready, AVAILABLE, standing)
            }
            Position::Takeover(_) | Position::Declining => {
                self.telling.offer = room.offer(position).filter(|offer| Some(offer) != told.offer.as_ref());
                let readiness = if self.telling.offer.is_some() { Readiness::Failed } else { Readiness::Pending };
                showing(
                    readiness,
                    if position == Position::Declining { "parked" } else { "takeover_available" },
                    standing,
                )
            }
            Position::NotYet => {
                let owner = room.owner().filter(|owner| *owner != self.who.id).and_then(|owner| room.member(owner));
                let held_by = owner.and_then(|owner| owner.participant.clone());
                Observation { held_by, ..showing(Readiness::Pending, "not_yet", standing) }
            }
        }
    }

    fn watch(&mut self, look: &mut Look<'_>) -> Result<Room> {
        look.log(&Ledger::new(&look.app.store, &self.place.key).state())?;
        let room = self.attend(look)?;
        let store = &look.app.store;
        let next = room.next_look(&self.who.id, rooms::world(store));
        if let Some(at) = next {
            look.again_at(store.local_time(at));
        }
        Ok(room)
    }
}

impl Source for TurnSource {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        (self.unclaimed, self.telling) = (None, Marks::default());
        let room = self.watch(look)?;
        let identity = Some(format!("turn {} {}", self.place.key, self.who.id));
        Ok(Observation { identity, ..self.observe(&room, rooms::world(&look.app.store)) })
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
        let (lease_id, world) = (waitfold_sys::random_id(12), rooms::world(store));
        let changed = Ledger::new(store, &self.place.key).change(|room, world| {
            Ok((!self.is_replaced(room)).then(|| room.claim(&self.who.id, self.spec.park, &lease_id, world)).flatten())
        })?;
        let Some(grant) = &changed.event else { return Ok(Some(self.observe(&changed.room, world))) };
        self.claimed = Some(changed.room.turn_id);
        self.telling.granted = changed.room.turn_id;
        Ok(Some(showing(Readiness::Ready, "your_turn", changed.room.your_turn(Some(grant), true, world))))
    }

    fn untaken(&self) -> Option<Observation> {
        let standing = self.unclaimed.clone().filter(|_| self.claimed.is_none())?;
        Some(showing(Readiness::Pending, AVAILABLE, standing))
    }

    fn is_at_stake(&self) -> bool {
        self.telling != Marks::default()
    }

    /// What is not marked as told, the member's next wait tells at once.
    fn settle(&mut self, store: &Store, delivery: Delivery) -> Result<()> {
        let (ledger, id) = (Ledger::new(store, &self.place.key), &self.who.id);
        let (telling, claimed) = (std::mem::take(&mut self.telling), self.claimed.take());
        if delivery == Delivery::Received {
            return ledger.mark(id, &telling);
        }
        let Some(turn_id) = claimed else { return Ok(()) };
        ledger.change(|room, world| {
            Ok(match delivery {
                // Another wait of the same member has told it meanwhile.
                _ if ledger.marks(room, id)?.granted == turn_id => None,
                Delivery::Lost => room.give_back(id, turn_id, world),
                _ => {
                    room.doubt(turn_id);
                    None
                }
            })
        })?;
        Ok(())
    }
}
