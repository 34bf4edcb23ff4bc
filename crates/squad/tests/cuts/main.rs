//! Cutting a wait into calls, anywhere and for any reason, never changes its verdict. Each happening is delivered once.
//!
//! Every scenario is played uncut, and then with the cuts that each seed chooses. `CUT_SEEDS=500` tries more seeds.

#![cfg(unix)] // needs Unix sockets

mod call;
mod clock;
mod play;
mod scenarios;
mod world;

use std::collections::BTreeSet;
use std::thread;

use waitfold_core::condition::Kind;

use crate::scenarios::Scenario;
use crate::world::World;

const SEEDS: u64 = 24;
/// Probes run in real time, and some start programs, so their scenarios get this many times fewer seeds.
const PROBE_COST: u64 = 4;

fn first_fault(scenario: &Scenario) -> Option<String> {
    let seeds = std::env::var("CUT_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let seeds = if scenario.has_probes { seeds / PROBE_COST } else { seeds };
    let mut uncut_then_cut = [None].into_iter().chain((0..seeds).map(Some));
    uncut_then_cut.find_map(|seed| play::check(scenario, seed).err())
}

#[test]
fn cutting_a_wait_changes_neither_its_verdict_nor_what_it_delivers() {
    let faults: Vec<_> = thread::scope(|scope| {
        let players: Vec<_> = scenarios::ALL.iter().map(|scenario| scope.spawn(|| first_fault(scenario))).collect();
        players.into_iter().filter_map(|player| player.join().unwrap()).collect()
    });
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
fn every_kind_of_condition_has_a_scenario() {
    let mut covered = BTreeSet::new();
    for scenario in scenarios::ALL {
        let mut request = play::request(&(scenario.begin)(&mut World::new()));
        covered.extend(request.conditions_mut().map(|condition| condition.kind.name()));
    }
    assert_eq!(covered, Kind::USAGES.iter().map(|(name, _)| *name).collect());
}
