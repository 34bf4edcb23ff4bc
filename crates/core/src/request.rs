//! A request as it is written. Flags, JSON and continuations all become this.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::condition::{Condition, Kind};
use crate::error::ensure;
use crate::{Result, Span, decode, limits};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    All,
    Any,
    Quorum,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub agents: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<crate::condition::Condition>")]
    pub targets: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quorum: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<crate::condition::Condition>>")]
    pub wake_on: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "deadline")]
    #[schemars(with = "Option<crate::schema::Time>")]
    pub deadline: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<bool>,
    /// The id of a stored wait. The other fields override its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resume: Option<String>,
    /// Return at once, and wake the caller when the wait ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wake: Option<bool>,
}

fn deadline<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    let parsed = String::deserialize(deserializer)?.parse();
    parsed.map(Some).map_err(|_| D::Error::custom("must be a time with a zone, such as 2030-01-02T15:04:05Z"))
}

impl Request {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        limits::check_size("the request", bytes.len(), limits::REQUEST_BYTES)?;
        Self::read(decode::parse("the request", bytes)?)
    }

    /// Reads a request, bare or inside `{"request": …}`. Fields beside the wrapper count as its own.
    pub fn read(value: Value) -> Result<Self> {
        let mut fields = decode::object(value).map_err(|error| error.within("request"))?;
        if let Some(inner) = fields.shift_remove("request") {
            for (name, value) in decode::object(inner).map_err(|error| error.within("request"))? {
                let earlier = fields.insert(name.clone(), value.clone());
                ensure(earlier.is_none_or(|earlier| earlier == value), &name, "is given twice, with different values")?;
            }
        }
        decode::from_value(fields.into())
    }

    /// This request, with each field that `changes` sets replaced.
    pub fn overridden_by(self, changes: Self) -> Self {
        let has_targets = changes.has_targets();
        let (mode, quorum) = match changes.mode.is_some() || changes.quorum.is_some() {
            true => (changes.mode, changes.quorum),
            false => (self.mode, self.quorum),
        };
        Self {
            agents: if has_targets { changes.agents } else { self.agents },
            jobs: if has_targets { changes.jobs } else { self.jobs },
            targets: if has_targets { changes.targets } else { self.targets },
            mode,
            quorum,
            wake_on: changes.wake_on.or(self.wake_on),
            // A deadline overrides a timeout, so a new timeout must clear the old deadline.
            deadline: changes.deadline.or(self.deadline.filter(|_| changes.timeout.is_none())),
            timeout: changes.timeout.or(self.timeout),
            interval: changes.interval.or(self.interval),
            provider: changes.provider.or(self.provider),
            session: changes.session.or(self.session),
            details: changes.details.or(self.details),
            resume: changes.resume.or(self.resume),
            wake: changes.wake.or(self.wake),
        }
    }

    /// This stored request, for a machine other than the one that made it.
    pub fn moved(mut self) -> Result<Self> {
        for value in self.targets.iter_mut().chain(self.wake_on.iter_mut().flatten()) {
            let mut condition = Condition::read(value.take())?;
            let kind = condition.kind.name();
            let advice = format_args!("was made on another machine, and only that can judge its {kind} condition");
            ensure(condition.kind.spec().is_portable(), "", advice)?;
            if let Kind::Job(job) = &mut condition.kind {
                job.anywhere = true;
            }
            *value = condition.to_value();
        }
        Ok(self)
    }

    pub fn resuming(id: &str) -> Self {
        Self { resume: Some(id.into()), ..Self::default() }
    }

    /// The id of the stored wait that this continues with no change.
    pub fn unchanged_id(&self) -> Option<&str> {
        self.resume.as_deref().filter(|id| *self == Self { wake: self.wake, ..Self::resuming(id) })
    }

    pub fn has_targets(&self) -> bool {
        !(self.agents.is_empty() && self.jobs.is_empty() && self.targets.is_empty())
    }
}
