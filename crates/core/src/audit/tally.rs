//! Sums one host's requests.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use serde::Serialize;

use super::{Calls, Kind, Request, Subject, Usage};

/// Assumed prices, as multiples of the price of an uncached input token.
pub const CACHED_PRICE: f64 = 0.1;
pub const OUTPUT_PRICE: f64 = 6.0;
const WORST_COMMANDS: usize = 10;
const DAY_SECONDS: i64 = 86_400;

/// Costs are in uncached input tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Totals {
    pub requests: u64,
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
    pub estimated_cost: u64,
    pub waiting_requests: u64,
    pub waiting_input_tokens: u64,
    pub waiting_estimated_cost: u64,
}

impl Totals {
    fn add(&mut self, request: &Request) {
        let Usage { input, cached, output } = request.usage;
        let cost = input.saturating_sub(cached) as f64 + cached as f64 * CACHED_PRICE + output as f64 * OUTPUT_PRICE;
        let cost = cost.round() as u64;
        let grow = |sum: &mut u64, amount: u64| *sum = sum.saturating_add(amount);
        self.requests += 1;
        grow(&mut self.input_tokens, input);
        grow(&mut self.cached_input_tokens, cached);
        grow(&mut self.output_tokens, output);
        grow(&mut self.estimated_cost, cost);
        if matches!(request.calls, Calls::Waiting(_)) {
            self.waiting_requests += 1;
            grow(&mut self.waiting_input_tokens, input);
            grow(&mut self.waiting_estimated_cost, cost);
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Group<Name> {
    pub name: Name,
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(Debug, Serialize)]
pub struct HostReport {
    pub host: &'static str,
    pub sessions: u64,
    #[serde(flatten)]
    pub totals: Totals,
    pub by_kind: Vec<Group<Kind>>,
    pub by_subject: Vec<Group<Subject>>,
    /// Each week is named by the date of its Monday, in UTC.
    pub by_week: Vec<Group<String>>,
    pub worst_commands: Vec<Group<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<AroundSetup>,
}

#[derive(Debug, Serialize)]
pub struct AroundSetup {
    pub at: Timestamp,
    pub before: Totals,
    pub after: Totals,
}

#[derive(Default)]
pub struct Tally {
    since: Option<Timestamp>,
    seen: HashSet<u64>,
    sessions: u64,
    is_session_counted: bool,
    totals: Totals,
    kinds: BTreeMap<Kind, Totals>,
    subjects: BTreeMap<Subject, Totals>,
    weeks: BTreeMap<i64, Totals>,
    commands: BTreeMap<String, Totals>,
    setup: Option<AroundSetup>,
}

impl Tally {
    pub fn new(since: Option<Timestamp>, setup_at: Option<Timestamp>) -> Self {
        let setup = setup_at.map(|at| AroundSetup { at, before: Totals::default(), after: Totals::default() });
        Self { since, setup, ..Self::default() }
    }

    /// A session is counted once one of its requests is.
    pub fn begin_session(&mut self) {
        self.is_session_counted = false;
    }

    /// Counts a request, unless it is too old or is a copy of one that was counted.
    pub fn add(&mut self, request: Request) {
        if self.since.is_some_and(|since| request.at < since) || !self.seen.insert(request.id) {
            return;
        }
        self.sessions += u64::from(!self.is_session_counted);
        self.is_session_counted = true;
        self.totals.add(&request);
        self.weeks.entry(monday(request.at)).or_default().add(&request);
        if let Some(setup) = &mut self.setup {
            let side = if request.at < setup.at { &mut setup.before } else { &mut setup.after };
            side.add(&request);
        }
        let Calls::Waiting(wait) = &request.calls else { return };
        self.kinds.entry(wait.kind).or_default().add(&request);
        self.subjects.entry(wait.awaited.subject).or_default().add(&request);
        if let Some(command) = &wait.awaited.command {
            self.commands.entry(command.clone()).or_default().add(&request);
        }
    }

    pub fn report(self, host: &'static str) -> HostReport {
        let mut worst_commands = largest_first(self.commands);
        worst_commands.truncate(WORST_COMMANDS);
        let week = |(day, totals): (i64, Totals)| {
            let start = Timestamp::from_second(day * DAY_SECONDS).unwrap_or(Timestamp::MIN);
            Group { name: start.strftime("%F").to_string(), totals }
        };
        HostReport {
            host,
            sessions: self.sessions,
            totals: self.totals,
            by_kind: largest_first(self.kinds),
            by_subject: largest_first(self.subjects),
            by_week: self.weeks.into_iter().map(week).collect(),
            worst_commands,
            setup: self.setup,
        }
    }
}

/// The Monday of the week of `time`, in days since 1970, which began on a Thursday.
fn monday(time: Timestamp) -> i64 {
    let day = time.as_second().div_euclid(DAY_SECONDS);
    day - (day + 3).rem_euclid(7)
}

fn largest_first<Name>(groups: BTreeMap<Name, Totals>) -> Vec<Group<Name>> {
    let mut groups: Vec<_> = groups.into_iter().map(|(name, totals)| Group { name, totals }).collect();
    groups.sort_by_key(|group| Reverse(group.totals.waiting_input_tokens));
    groups
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{at, seeded};

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn the_parts_add_up_and_copies_add_nothing(
            drawn in prop::collection::vec((0..4_000_000_000_i64, 1..200_000_u64, any::<bool>()), 1..40),
        ) {
            let mut tally = Tally::new(None, Some(at(2_000_000_000)));
            for _ in 0..2 {
                tally.begin_session();
                for (id, (millis, input, waits)) in (0..).zip(drawn.iter().copied()) {
                    let mut calls = Calls::None;
                    calls.add(waits.then(|| Kind::Sleep.on(Subject::Time)));
                    tally.add(Request { id, at: at(millis), usage: Usage { input, ..Usage::default() }, calls });
                }
            }
            let report = tally.report("host");
            let waiting: u64 = drawn.iter().filter(|request| request.2).map(|request| request.1).sum();
            let setup = report.setup.unwrap();
            prop_assert_eq!((report.sessions, report.totals.requests), (1, drawn.len() as u64));
            prop_assert_eq!(setup.before.waiting_input_tokens + setup.after.waiting_input_tokens, waiting);
            prop_assert_eq!(report.by_week.iter().map(|week| week.totals.waiting_input_tokens).sum::<u64>(), waiting);
            prop_assert_eq!(report.by_kind.iter().map(|kind| kind.totals.input_tokens).sum::<u64>(), waiting);
        }
    }
}
