//! A request that has been checked, and that means the same wherever and whenever it runs.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::condition::agent::Agent;
use crate::condition::job::Job;
use crate::condition::{Condition, Kind};
use crate::error::ensure;
use crate::request::{Mode, Request};
use crate::scope::Scope;
use crate::{Error, Result, Span, limits, redact};

const DEFAULT_TIMEOUT: Span = Span::seconds(600);
pub const SHORTEST_INTERVAL: Span = Span::millis(50);

/// A condition's position in `Plan::conditions`.
pub type Slot = usize;

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// The targets, then the wake conditions.
    pub conditions: Vec<Condition>,
    pub targets: usize,
    pub required: usize,
    /// When the wait's first call began.
    pub began: Timestamp,
    pub deadline: Timestamp,
    pub interval: Option<Span>,
    pub details: bool,
    /// The request's lists and their lengths, to name a slot in an error.
    lists: Vec<(&'static str, usize)>,
}

impl Plan {
    pub fn new(mut request: Request, scope: &Scope, now: Timestamp) -> Result<Self> {
        ensure(request.has_targets(), "targets", "there is nothing to wait for: give agents, jobs or targets")?;
        scope.check_provider(&mut request.provider)?;
        let targets = request.agents.len() + request.jobs.len() + request.targets.len();
        let count = targets + request.wake_on.as_ref().map_or(0, Vec::len);
        let limit = limits::CONDITIONS;
        ensure(count <= limit, "targets", format_args!("{count} conditions are over the limit of {limit}"))?;
        let lists: [(_, Vec<_>); _] = [
            ("agents", request.agents.into_iter().map(|id| Condition::new(Agent { id, ..Agent::default() })).collect()),
            ("jobs", request.jobs.into_iter().map(|name| Condition::new(Job { name, ..Job::default() })).collect()),
            ("targets", request.targets),
            ("wake_on", request.wake_on.unwrap_or_default()),
        ];

        let deadline = request
            .deadline
            .unwrap_or_else(|| whole_millisecond(request.timeout.unwrap_or(DEFAULT_TIMEOUT).after(now)));
        let is_paced = request.interval.is_none_or(|interval| interval >= SHORTEST_INTERVAL);
        ensure(is_paced, "interval", format_args!("must be at least {SHORTEST_INTERVAL}"))?;

        let mut plan = Self {
            conditions: Vec::with_capacity(count),
            targets,
            required: required(request.mode, request.quorum, targets)?,
            began: request.began.map_or(now, |began| began.min(now)),
            deadline,
            interval: request.interval,
            details: request.details.unwrap_or_default(),
            lists: lists.iter().map(|(name, list)| (*name, list.len())).collect(),
        };
        let agent_scope = (request.provider.as_deref(), request.session.as_deref());
        for (slot, mut condition) in lists.into_iter().flat_map(|(_, list)| list).enumerate() {
            condition.check(scope, agent_scope, plan.is_wake(slot)).map_err(|error| plan.blame(slot, error))?;
            plan.conditions.push(condition);
        }
        plan.refuse_duplicates()?;
        plan.label_lookalikes();
        Ok(plan)
    }

    pub fn is_wake(&self, slot: Slot) -> bool {
        slot >= self.targets
    }

    /// Whether nothing but the end of one job, or the deadline, can end the wait.
    pub fn awaits_only_a_jobs_end(&self) -> bool {
        let [Condition { kind: Kind::Job(job), patterns, .. }] = &self.conditions[..] else { return false };
        !job.running && job.stall.is_none() && crate::is_default(patterns)
    }

    /// Whether the wait is a quorum, in which two targets that name the same thing would be counted twice.
    pub fn is_quorum(&self) -> bool {
        1 < self.required && self.required < self.targets
    }

    /// Where the request has this slot, such as `wake_on[1]`.
    pub fn field(&self, slot: Slot) -> String {
        let mut index = slot;
        for (name, length) in &self.lists {
            if index < *length {
                return format!("{name}[{index}]");
            }
            index -= length;
        }
        String::new()
    }

    pub fn blame(&self, slot: Slot, error: Error) -> Error {
        error.within(&self.field(slot))
    }

    pub fn counted_twice(&self, first: Slot) -> Error {
        Error::naming("", &format!("is the same as {{{}}}, and nothing counts twice: remove one", self.field(first)))
    }

    fn refuse_duplicates(&self) -> Result<()> {
        let mut seen = HashMap::with_capacity(self.targets);
        for (slot, condition) in self.conditions[..self.targets].iter().enumerate() {
            if let Some(first) = seen.insert(condition.identity(), slot) {
                return Err(self.blame(slot, self.counted_twice(first)));
            }
        }
        Ok(())
    }

    /// Cards hide the values in a command, so two commands could not be told apart without a label.
    fn label_lookalikes(&mut self) {
        let mut by_name: HashMap<String, Vec<Slot>> = HashMap::new();
        for (slot, condition) in self.conditions.iter().enumerate() {
            let name = condition.kind.spec().name().1.to_string();
            if condition.label.is_none() && name.contains(redact::HIDDEN) {
                by_name.entry(name).or_default().push(slot);
            }
        }
        for slot in by_name.into_values().filter(|slots| slots.len() > 1).flatten() {
            self.conditions[slot].label = Some(self.field(slot));
        }
    }

    pub fn holds_secret(&self) -> bool {
        self.conditions.iter().any(|condition| condition.kind.spec().holds_secret())
    }

    /// The request that this plan came from, with nothing left that depends on the caller.
    pub fn whole_request(&self) -> Request {
        let (targets, wake_on) = self.conditions.split_at(self.targets);
        self.request(targets.into(), self.required, wake_on.into())
    }

    /// The request that waits for `required` of `targets`, under this plan's deadline.
    pub fn request(&self, targets: Vec<Condition>, required: usize, wake_on: Vec<Condition>) -> Request {
        let (mode, quorum) = match required {
            _ if required == targets.len() => (None, None),
            1 => (Some(Mode::Any), None),
            _ => (Some(Mode::Quorum), Some(required)),
        };
        Request {
            targets,
            mode,
            quorum,
            wake_on: (!wake_on.is_empty()).then_some(wake_on),
            began: Some(self.began),
            deadline: Some(self.deadline),
            interval: self.interval,
            details: self.details.then_some(true),
            ..Request::default()
        }
    }
}

fn whole_millisecond(time: Timestamp) -> Timestamp {
    Timestamp::from_millisecond(time.as_millisecond() + 1).unwrap_or(time)
}

fn required(mode: Option<Mode>, quorum: Option<usize>, targets: usize) -> Result<usize> {
    match (mode, quorum) {
        (None | Some(Mode::All), None) => Ok(targets),
        (Some(Mode::Any), None) => Ok(1),
        (Some(Mode::Quorum), None) => Err(Error::at("quorum", "is required with mode quorum: say how many")),
        (None | Some(Mode::Quorum), Some(count)) => {
            ensure(
                (1..=targets).contains(&count),
                "quorum",
                format_args!("must be from 1 to {targets}, the number of targets"),
            )?;
            Ok(count)
        }
        (Some(Mode::All | Mode::Any), Some(_)) => Err(Error::at("quorum", "needs mode quorum")),
    }
}
