//! The rules against a model that knows only what members were told.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::testing::{at, seeded};

const AGENTS: usize = 5;
const STEPS: usize = 500;

#[derive(Default)]
struct Processes {
    dead: BTreeSet<String>,
    /// The lease of each agent's wait.
    waits: BTreeMap<String, String>,
}

impl LivenessCheck for Processes {
    fn is_host_alive(&self, host: &str) -> Option<bool> {
        Some(!self.dead.contains(host))
    }

    fn is_lease_held(&self, lease: &str) -> bool {
        self.waits.values().any(|held| held == lease)
    }
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Wait { is_background: bool },
    Park,
    StopWaiting,
    Claim { is_heard: bool },
    Release,
    Assign(usize),
    Take { is_forced: bool },
    Kick(usize),
    Leave,
    Die,
    Sleep(i64),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => prop::bool::weighted(0.2).prop_map(|is_background| Step::Wait { is_background }),
        1 => Just(Step::Park),
        2 => Just(Step::StopWaiting),
        12 => prop::bool::weighted(0.9).prop_map(|is_heard| Step::Claim { is_heard }),
        10 => Just(Step::Release),
        2 => (0..AGENTS).prop_map(Step::Assign),
        3 => prop::bool::weighted(0.1).prop_map(|is_forced| Step::Take { is_forced }),
        1 => (0..AGENTS).prop_map(Step::Kick),
        1 => Just(Step::Leave),
        1 => Just(Step::Die),
        2 => prop::sample::select(vec![1, 61, 21 * 60, 46 * 60]).prop_map(Step::Sleep),
    ]
}

#[derive(Default)]
struct Model {
    room: Room,
    processes: Processes,
    seconds: i64,
    names: u64,
    /// How often each agent's host has been restarted.
    lives: [u32; AGENTS],
    /// Who was told that it holds the turn, with that turn, and has not had it ended.
    holder: Option<(String, u64)>,
    /// Who still believes in a turn that was taken from it.
    deposed: BTreeMap<String, u64>,
    /// The handoff that the next holder has to be given.
    owed: Option<Value>,
    /// For each agent in an unbroken wait: who has had the turn from the queue since that began.
    overtaken_by: BTreeMap<String, Vec<String>>,
}

impl Model {
    /// Every other agent has no host to vouch for it.
    fn identity(&self, agent: usize) -> Identity {
        let host = agent.is_multiple_of(2).then(|| format!("{agent}-{}", self.lives[agent]));
        Identity { id: format!("a:{agent}"), source: "host", participant: None, host, ..Identity::default() }
    }

    fn stop_waiting(&mut self, id: &str) {
        self.processes.waits.remove(id);
        self.overtaken_by.remove(id);
    }

    /// Runs a rule as the store does: after upkeep, and to no effect if it refuses.
    fn apply<T>(&mut self, rule: impl FnOnce(&mut Room, RuleContext<'_>) -> RoomResult<T>) -> RoomResult<T> {
        let context = RuleContext { now: at(self.seconds * 1000), liveness: &self.processes };
        while let Some(lapse) = self.room.upkeep(context) {
            // It let its own turn go by.
            if let Some(id) = lapse.to_agent_id.filter(|_| lapse.reason.as_deref() == Some("claim_timeout")) {
                self.overtaken_by.remove(&id);
            }
        }
        let mut room = self.room.clone();
        rule(&mut room, context).inspect(|_| self.room = room)
    }

    fn granted(&mut self, id: &str, event: &Event) {
        let told = self.apply(|room, context| Ok(json!(room.your_turn(Some(event), true, context)))).unwrap();
        if let Some((earlier, turn)) = self.holder.take() {
            assert_eq!(
                (event.event_type, &told["revoked_agent_id"]),
                (EventType::Takeover, &json!(earlier)),
                "two holders"
            );
            self.deposed.insert(earlier, turn);
        }
        if let Some(owed) = self.owed.take() {
            assert_eq!(told["handoff"], owed, "a handoff was lost");
        }
        self.stop_waiting(id);
        self.deposed.remove(id);
        self.holder = Some((id.into(), event.turn_id));
    }

    fn claim(&mut self, id: &str, is_heard: bool, lease: &str) {
        let was_assigned = self.room.last_handoff.as_ref().is_some_and(|last| last.to.as_deref() == Some(id));
        let is_parked = self.room.member(id).is_some_and(|member| member.is_parked);
        let Ok(Some(event)) = self.apply(|room, context| Ok(room.claim(id, is_parked, lease, context))) else { return };
        if !is_heard {
            self.stop_waiting(id);
            assert!(self.apply(|room, context| Ok(room.give_back(id, event.turn_id, context))).unwrap().is_some());
            return;
        }
        self.granted(id, &event);
        for (waiter, overtakers) in self.overtaken_by.iter_mut().filter(|_| !was_assigned) {
            // Once for having been ahead, and once more where the waiter had to let its own handoff cool.
            overtakers.push(id.into());
            assert!(overtakers.iter().filter(|other| *other == id).count() <= 2, "{waiter} starves: {overtakers:?}");
        }
    }

    fn release(&mut self, id: &str, to: Option<&str>) {
        let handoff = Handoff::brief(Some(&self.names.to_string()), None).unwrap();
        let held = self.holder.as_ref().filter(|(holder, _)| holder == id).map(|(_, turn)| *turn);
        let fence = Fence { turn_id: held.or(self.deposed.get(id).copied()), lease_id: None };
        match self.apply(|room, context| room.release(id, &fence, handoff.clone(), to, context)) {
            Ok(_) => {
                assert!(held.is_some(), "{id} released a turn that was not its own");
                (self.holder, self.owed) = (None, Some(json!(handoff)));
            }
            Err(refusal) => {
                assert!(held.is_none() || (to.is_some() && refusal.code == "unknown_member"), "{refusal:?}")
            }
        }
    }

    fn removed(&mut self, id: &str) {
        self.stop_waiting(id);
        self.deposed.extend(self.holder.take_if(|(holder, _)| holder == id));
    }

    fn play(&mut self, agent: usize, step: Step) {
        self.names += 1;
        let (who, name) = (self.identity(agent), self.names.to_string());
        let id = &who.id;
        match step {
            Step::Wait { .. } | Step::Park if self.room.owner() == Some(id) => {}
            Step::Wait { .. } | Step::Park => {
                let (is_parked, is_background) =
                    (matches!(step, Step::Park), matches!(step, Step::Wait { is_background: true }));
                self.stop_waiting(id);
                self.processes.waits.insert(id.clone(), name.clone());
                let entered = self.apply(|room, context| {
                    room.join(&who, 0, context)
                        .map(|()| room.register_wait(id, &name, is_background, is_parked, context))
                });
                entered.unwrap();
                self.overtaken_by.extend((!is_parked).then(|| (id.clone(), Vec::new())));
            }
            Step::StopWaiting => self.stop_waiting(id),
            Step::Claim { is_heard } => self.claim(id, is_heard, &name),
            Step::Release => self.release(id, None),
            Step::Assign(to) => self.release(id, Some(&self.identity(to).id)),
            Step::Take { is_forced } => {
                let was_vouched = self.room.owner().and_then(|owner| self.room.member(owner)?.host.clone());
                let taken =
                    self.apply(|room, context| room.take(&who, Some("why"), is_forced, room.turn_id, &name, context));
                if let Ok(Some(event)) = taken {
                    assert!(is_forced || was_vouched.is_none_or(|host| self.processes.dead.contains(&host)), "robbed");
                    self.granted(id, &event);
                }
            }
            Step::Kick(target) => {
                let target = self.identity(target).id;
                if self.apply(|room, context| room.kick(id, &target, None, true, context)).is_ok() {
                    self.removed(&target);
                }
            }
            Step::Leave => {
                let _ = self.apply(|room, context| room.leave(id, context));
                self.removed(id);
            }
            Step::Die => {
                self.stop_waiting(id);
                self.processes.dead.extend(who.host);
                self.lives[agent] += 1;
            }
            Step::Sleep(seconds) => self.seconds += seconds,
        }
    }

    fn check(&mut self) {
        let waiters: Vec<_> = self.apply(|_, _| Ok(())).map(|()| self.overtaken_by.keys().cloned().collect()).unwrap();
        assert_eq!(self.room.owner(), self.holder.as_ref().map(|(holder, _)| holder.as_str()));
        let (room, context) = (&self.room, RuleContext { now: at(self.seconds * 1000), liveness: &self.processes });
        let can_claim =
            room.members.iter().filter(|member| room.position(&member.id, false, context) == Position::Available);
        assert!(room.turn_state == TurnState::Free || can_claim.count() == usize::from(room.owner().is_none()));
        for waiter in waiters {
            assert!(
                room.turn_state != TurnState::Free || room.cooldown_end(&waiter, context).is_some(),
                "{waiter} waits in vain"
            );
        }
    }
}

proptest! {
    #![proptest_config(seeded((100_000 / STEPS) as u32))]

    #[test]
    fn no_two_holders_no_lost_handoff_and_no_starved_waiter(steps in prop::collection::vec((0..AGENTS, step()), STEPS)) {
        let mut model = Model::default();
        for (agent, step) in steps {
            model.play(agent, step);
            model.check();
        }
        prop_assert_eq!(&serde_json::from_value::<Room>(json!(model.room)).unwrap(), &model.room);
        prop_assert!(model.room.turn_id > 3, "the turn hardly moved");
    }
}

#[test]
fn a_lease_runs_out_only_where_no_host_vouches_and_activity_renews_it() {
    for (agent, state) in [(0, State::Owned), (1, State::StaleOwner)] {
        let mut model = Model::default();
        let who = model.identity(agent);
        model.play(agent, Step::Wait { is_background: false });
        model.play(agent, Step::Claim { is_heard: true });
        model.seconds += 45 * 60;
        assert_eq!(model.apply(|room, context| Ok(room.state(context))), Ok(state));
        let renewed = model.apply(|room, context| {
            room.renew(&who, context);
            Ok(room.state(context))
        });
        assert_eq!(renewed, Ok(State::Owned));
    }
}

#[test]
fn a_grant_in_doubt_runs_out_under_a_living_host_unless_its_holder_shows_life() {
    for (who_acts, position) in [(0, Position::NotYet), (1, Position::Takeover("owner_timeout"))] {
        let mut model = Model::default();
        (0..2).for_each(|agent| model.play(agent, Step::Wait { is_background: false }));
        model.play(0, Step::Claim { is_heard: true });
        model.room.mark_unconfirmed(1);
        let who = model.identity(who_acts);
        model.apply(|room, context| room.join(&who, 0, context)).unwrap();
        model.seconds += 45 * 60;
        assert_eq!(model.apply(|room, context| Ok(room.position("a:1", false, context))), Ok(position));
    }
}

#[test]
fn a_holder_whose_lease_has_run_out_is_offered_it_too() {
    let mut model = Model::default();
    model.play(1, Step::Wait { is_background: false });
    model.play(1, Step::Claim { is_heard: true });
    model.seconds += 45 * 60;
    assert_eq!(
        model.apply(|room, context| Ok(room.position("a:1", false, context))),
        Ok(Position::Takeover("owner_timeout"))
    );
}

#[test]
fn a_full_room_makes_way_unless_all_are_active() {
    let mut model = Model::default();
    let join = |model: &mut Model, n: usize| {
        let who = Identity { id: n.to_string(), host: Some(n.to_string()), ..Identity::default() };
        model.seconds += 1;
        model.apply(|room, context| room.join(&who, 0, context)).map_err(|refusal| refusal.code)
    };
    (0..MOST_MEMBERS).for_each(|n| join(&mut model, n).unwrap());
    assert_eq!(join(&mut model, MOST_MEMBERS), Err("room_full"));
    model.processes.dead.extend(["7", "9"].map(String::from));
    assert_eq!(join(&mut model, MOST_MEMBERS), Ok(()));
    assert_eq!(["7", "9"].map(|id| model.room.member(id).is_some()), [false, true]);
}

#[test]
fn an_assignment_that_is_not_claimed_moves_on_with_its_handoff() {
    let mut model = Model::default();
    (0..3).for_each(|agent| model.play(agent, Step::Wait { is_background: false }));
    model.play(0, Step::Claim { is_heard: true });
    model.play(1, Step::StopWaiting);
    model.play(0, Step::Assign(1));
    for (seconds, owner) in [(20 * 60 - 1, None), (1, Some("a:2"))] {
        model.seconds += seconds;
        model.play(2, Step::Claim { is_heard: true });
        assert_eq!(model.room.owner(), owner);
    }
}
