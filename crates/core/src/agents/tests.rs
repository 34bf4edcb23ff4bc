use jiff::Timestamp;
use proptest::prelude::*;

use super::*;
use crate::testing::{at, seeded};

/// One session, with a clock that moves 10 ms for each fact.
#[derive(Default)]
struct World {
    roster: Roster,
    millis: i64,
    host: FakeHost,
}

#[derive(Default)]
struct FakeHost {
    record: Record,
    is_host_gone: bool,
}

impl HostReader for FakeHost {
    fn host_status(&mut self, _: &Agent) -> HostStatus {
        HostStatus { record: self.record.clone(), ..HostStatus::default() }
    }

    fn is_gone(&mut self, _: &str) -> bool {
        self.is_host_gone
    }
}

impl World {
    fn now(&self) -> Timestamp {
        at(self.millis)
    }

    fn apply(&mut self, fact: Fact) -> &mut Self {
        self.millis += 10;
        let host = Some("host".into());
        self.roster.apply(&Dispatch {
            provider: "p".into(),
            session: "s".into(),
            at: self.now(),
            host,
            facts: vec![fact],
        });
        self
    }

    fn start(&mut self, id: &str) -> &mut Self {
        self.apply(Fact::Started { id: id.into(), turn: None })
    }

    fn stop(&mut self, id: &str, turn: Option<&str>, report: &str) -> &mut Self {
        let ending = Ending::new(Outcome::Stopped, at(self.millis + 10), Some(report)).in_turn(turn);
        self.apply(Fact::Ended { id: id.into(), ending })
    }

    fn name(&mut self, id: &str, path: &str) -> &mut Self {
        self.apply(Fact::Known { id: id.into(), profile: Profile { aliases: vec![path.into()], ..Profile::default() } })
    }

    fn pause(&mut self, millis: i64) -> &mut Self {
        self.millis += millis;
        self
    }

    fn assess(&mut self, id: &str) -> Assessment {
        self.roster.assess(&self.roster.agents[id], &mut self.host, at(self.millis))
    }

    fn state(&mut self, id: &str) -> State {
        self.assess(id).state
    }

    fn report(&mut self, id: &str) -> Option<String> {
        self.assess(id).ending?.report
    }
}

fn target(handle: &str) -> Target {
    Target { handle: handle.into(), from: None }
}

fn asked(call: usize) -> Fact {
    Fact::Asked { target: target("a"), call: Some(call.to_string()), is_queued: None, restart_within: RESTART_WITHIN }
}

fn turn(id: &str, outcome: Option<Outcome>, now: Timestamp) -> Record {
    let ending = outcome.map(|outcome| Ending::new(outcome, now, None).in_turn(Some(id)));
    Record::Turns { latest: Turn { id: id.into(), started_at: at(0), ending }, earlier: Default::default() }
}

#[test]
fn a_parent_is_idle_until_its_child_settles() {
    let mut world = World::default();
    world.start("a").apply(Fact::Spawned { parent: Some("a".into()), path: "/root/a/g".into() });
    world.apply(Fact::Owns { id: "a".into(), handle: "/root/a/g".into(), restarts: false }).stop("a", None, "interim");
    assert_eq!(world.state("a"), State::Idle, "the child's own hook has not run yet");
    assert_eq!(world.name("g", "/root/a/g").pause(60_000).state("a"), State::Idle);
    assert_eq!(world.stop("g", None, "done").report("a").as_deref(), Some("interim"));
}

#[test]
fn an_answer_is_interim_only_once_nothing_but_commands_holds_it_up() {
    let owns = |id: &str, handle: &str| Fact::Owns { id: id.into(), handle: handle.into(), restarts: false };
    let mut world = World::default();
    world.start("a").start("g").apply(owns("a", "g")).apply(owns("g", "server")).stop("a", None, "A");
    assert_eq!(world.pause(60_000).assess("a").interim, None, "its child is at work");
    assert_eq!(world.stop("g", None, "G").assess("a").recheck_at, Some(INTERIM_AFTER.after(world.now())));
    assert_eq!(world.pause(29_000).assess("g").interim, None);
    world.pause(1000);
    for (id, report) in [("g", "G"), ("a", "A")] {
        assert_eq!(world.state(id), State::Idle);
        assert_eq!(world.assess(id).interim.unwrap().report.as_deref(), Some(report));
    }
}

#[test]
fn a_message_to_a_busy_agent_holds_its_stop_until_a_restart_is_ruled_out() {
    let mut world = World::default();
    assert_eq!(world.start("a").apply(asked(0)).pause(9000).stop("a", None, "first").state("a"), State::Idle);
    assert_eq!(world.assess("a").recheck_at, Some(RESTART_WITHIN.after(world.now())));
    assert_eq!(world.pause(2000).state("a"), State::Stopped);
}

#[test]
fn a_stop_counts_only_once_the_hosts_record_agrees() {
    let mut world = World::default();
    world.host.record = turn("t1", None, world.now());
    assert_eq!(world.start("a").stop("a", Some("t1"), "refused").pause(60_000).state("a"), State::Running);
    world.stop("a", Some("t1"), "final");
    world.host.record = turn("t1", Some(Outcome::Stopped), world.now());
    assert_eq!(world.report("a").as_deref(), Some("final"));
    assert_eq!(world.apply(asked(0)).pause(60_000).state("a"), State::Running, "the record is of the turn before");
    world.host.record = turn("t2", Some(Outcome::Error), world.now());
    assert_eq!(world.state("a"), State::Error);
}

#[test]
fn an_agent_that_had_not_settled_goes_down_with_its_host_or_session() {
    let mut world = World::default();
    world.start("busy").start("done").stop("done", None, "report").host.is_host_gone = true;
    assert_eq!((world.state("busy"), world.state("done")), (State::Lost, State::Stopped));
    world.apply(Fact::SessionEnded);
    assert_eq!((world.state("busy"), world.state("done")), (State::Aborted, State::Stopped));
}

#[test]
fn an_ending_that_no_hook_told_of_does_not_outlast_the_next_task() {
    for revival in [asked(0), Fact::Started { id: "a".into(), turn: None }] {
        let mut world = World::default();
        let limit = Ending::new(Outcome::Error, world.start("a").pause(100).now(), None);
        world.host.record = Record::Marks { finished_at: Some(limit.at), announced: Some(limit) };
        assert_eq!(world.state("a"), State::Error);
        assert_eq!(world.pause(100).apply(revival.clone()).pause(60_000).state("a"), State::Running);
        assert_eq!(world.stop("a", None, "refused").pause(60_000).state("a"), State::Running);

        let mut world = World::default();
        assert_eq!(world.start("a").apply(Fact::SessionEnded).state("a"), State::Aborted);
        assert_eq!(world.apply(revival).state("a"), State::Running);
    }
}

#[test]
fn a_follow_up_moves_an_agent_to_the_process_that_sent_it() {
    let mut world = World::default();
    world.stop("a", None, "report").roster.agents.get_mut("a").unwrap().host = Some("earlier".into());
    assert_eq!(world.apply(asked(0)).roster.agents["a"].host.as_deref(), Some("host"));
}

#[test]
fn only_silence_stalls() {
    let mut world = World::default();
    let stalled = |world: &mut World| world.assess("a").with_stall(Some(Span::seconds(5)), world.now()).state;
    assert_eq!(
        stalled(world.start("a").pause(4000).apply(Fact::Active { id: "a".into() }).pause(4000)),
        State::Running
    );
    assert_eq!(stalled(world.pause(1000)), State::Stalled);
    assert_eq!(stalled(world.stop("a", None, "done").pause(60_000).apply(asked(0))), State::Running);
}

#[test]
fn a_short_name_is_first_the_callers_own_child() {
    let mut world = World::default();
    world
        .name("1", "/root/a")
        .name("2", "/root/b")
        .name("3", "/root/b/a")
        .name("4", "/root/a/x")
        .name("5", "/root/b/x");
    let one = |id: &str| Resolved::One(id.into());
    assert_eq!(world.roster.resolve("a", None), one("1"));
    assert_eq!(world.roster.resolve("a", Some("2")), one("3"));
    assert_eq!(world.roster.resolve("b/x", None), one("5"));
    assert_eq!(world.roster.resolve("x", None), Resolved::Many(vec!["/root/a/x".into(), "/root/b/x".into()]));
}

#[test]
fn without_records_a_path_goes_to_the_agent_born_during_its_spawn_call() {
    let mut world = World::default();
    let mut births = Vec::new();
    for path in ["/root/a", "/root/b"] {
        births.push(world.apply(Fact::Spawning { parent: None }).pause(5).now());
        world.apply(Fact::Spawned { parent: None, path: path.into() });
    }
    for (id, born) in [("second", births[1]), ("first", births[0])] {
        world.apply(Fact::Known { id: id.into(), profile: Profile { born: Some(born), ..Profile::default() } });
    }
    assert_eq!(world.roster.resolve("a", None), Resolved::One("first".into()));
    assert_eq!(world.roster.resolve("b", None), Resolved::One("second".into()));
}

#[test]
fn a_long_report_keeps_both_ends() {
    let report = World::default().stop("a", None, &format!("begin{}end", "é".repeat(1 << 20))).report("a").unwrap();
    assert!(report.len() <= crate::limits::REPORT_BYTES && report.contains("bytes cut"));
    assert!(report.starts_with("begin") && report.ends_with("end"));
}

#[test]
fn an_adopted_agent_keeps_its_name_and_a_stop_that_came_first() {
    let mut old = World::default();
    let mut new = World::default();
    old.start("a").name("a", "reviewer").start("b");
    new.pause(1000).apply(Fact::SessionEnded).stop("a", None, "done");
    old.roster.agents.values().for_each(|agent| new.roster.adopt(agent, None));
    assert_eq!(new.roster.resolve("reviewer", None), Resolved::One("a".into()));
    assert_eq!((new.report("a"), new.state("b")), (Some("done".into()), State::Running));
}

proptest! {
    #![proptest_config(seeded(1024))]

    /// Each follow-up's last hook races with the turn that it starts. Starts may be missing, and any hook doubled.
    #[test]
    fn whatever_the_hooks_do_only_the_latest_report_is_final(
        has_turn_ids in any::<bool>(),
        rounds in prop::collection::vec((0..3_usize, any::<bool>(), any::<[bool; 4]>(), any::<bool>()), 1..6),
    ) {
        let mut world = World::default();
        world.stop("a", has_turn_ids.then_some("t"), "report");
        let mut turn_before = (has_turn_ids.then(|| "t".to_owned()), "report".to_owned());
        for (round, (asked_position, has_start, doubled, old_stop_returns)) in rounds.into_iter().enumerate() {
            let turn = has_turn_ids.then(|| format!("t{round}"));
            let report = format!("report {round}");
            let mut steps = vec!["start", "stop"];
            steps.insert(asked_position, "asked");
            steps.insert(0, "asking");
            let mut is_asked = false;
            let mut has_stopped = false;
            for (step, is_doubled) in steps.into_iter().zip(doubled) {
                for _ in 0..=usize::from(is_doubled) {
                    match step {
                        "asking" => world.apply(Fact::Asking { target: target("a") }),
                        "asked" => world.apply(asked(round)),
                        "start" if has_start => world.apply(Fact::Started { id: "a".into(), turn: turn.clone() }),
                        "stop" => world.stop("a", turn.as_deref(), &report),
                        _ => &mut world,
                    };
                }
                if step == "asked" && asked_position == 0 && old_stop_returns {
                    world.stop("a", turn_before.0.as_deref(), &turn_before.1);
                }
                is_asked |= step == "asked";
                has_stopped |= step == "stop";
                if is_asked && !has_stopped {
                    prop_assert_eq!(world.pause(10_000).state("a"), State::Running);
                }
            }
            prop_assert_eq!(world.pause(10_000).report("a"), Some(report.clone()));
            turn_before = (turn, report);
        }
    }
}
