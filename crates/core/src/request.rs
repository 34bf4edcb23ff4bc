//! A request as it is written. Flags, JSON and continuations all become this.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::condition::{Condition, Kind};
use crate::decode::{self, Object};
use crate::error::{Context, ensure};
use crate::observation::Memory;
use crate::{Result, Span, is_default, limits, text};
use std::path::PathBuf;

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
    pub targets: Vec<Condition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quorum: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wake_on: Option<Vec<Condition>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "deadline")]
    #[schemars(with = "Option<crate::span::TimeSchema>")]
    pub deadline: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// Where relative paths, `HEAD` and job names are resolved, in place of the caller's folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<bool>,
    /// The id of a stored wait. The other fields override its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resume: Option<String>,
    /// Return at once, and wake the caller when the wait ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wake: Option<bool>,
    /// When the wait's first call began. Like each condition's memory, it is stored beside the request.
    #[serde(skip)]
    pub began: Option<Timestamp>,
}

/// The prefix of a `resume` value that holds a [`Snapshot`] instead of an id.
const INLINE_MARK: char = '~';

/// All that a wait remembers beside its request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub began: Option<Timestamp>,
    /// Keyed by each condition's position: the targets first, then the wake conditions.
    pub memories: Vec<(usize, Memory)>,
}

/// A snapshot that travels with its request, for a wait that could not be stored.
#[derive(Serialize, Deserialize)]
struct InlineSnapshot {
    /// Identifies the conditions that the snapshot belongs to.
    fingerprint: u64,
    snapshot: Snapshot,
}

/// Reads a list of conditions out of `fields`. Left to serde, an error would lose the path of its field.
fn take_conditions(fields: &mut Object, name: &str) -> Result<Option<Vec<Condition>>> {
    let Some(values) = decode::take::<Vec<Value>>(fields, name)? else { return Ok(None) };
    let read = |(index, value)| Condition::read(value).map_err(|error| error.within(&format!("{name}[{index}]")));
    values.into_iter().enumerate().map(read).collect::<Result<_>>().map(Some)
}

fn deadline<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    let parsed = String::deserialize(deserializer)?.parse();
    parsed.map(Some).map_err(|_| D::Error::custom("must be a time with a zone, such as 2030-01-02T15:04:05Z"))
}

impl Request {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        limits::check_size("the request", bytes.len(), limits::REQUEST_BYTES)?;
        Self::read(decode::parse_request("the request", bytes)?)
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
        let targets = take_conditions(&mut fields, "targets")?.unwrap_or_default();
        let wake_on = take_conditions(&mut fields, "wake_on")?;
        let mut request = Self { targets, wake_on, ..decode::from_value(fields.into())? };
        if let Some(token) = request.resume.take_if(|id| id.starts_with(INLINE_MARK)) {
            request.restore_inline(&token[1..]).map_err(|error| error.within("resume"))?;
        }
        Ok(request)
    }

    /// The targets, and then the wake conditions.
    fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.targets.iter().chain(self.wake_on.iter().flatten())
    }

    pub fn conditions_mut(&mut self) -> impl Iterator<Item = &mut Condition> {
        self.targets.iter_mut().chain(self.wake_on.iter_mut().flatten())
    }

    pub fn snapshot(&self) -> Snapshot {
        let memories = self.conditions().map(|condition| condition.memory.clone()).enumerate();
        Snapshot { began: self.began, memories: memories.filter(|(_, memory)| !is_default(memory)).collect() }
    }

    pub fn restore(&mut self, snapshot: Snapshot) {
        self.began = snapshot.began.or(self.began);
        let mut conditions: Vec<_> = self.conditions_mut().collect();
        for (index, memory) in snapshot.memories {
            if let Some(condition) = conditions.get_mut(index) {
                condition.memory = memory;
            }
        }
    }

    fn fingerprint(&self) -> u64 {
        text::fingerprint(self.conditions().map(Condition::identity).collect::<String>().as_bytes())
    }

    /// This request with its snapshot encoded in `resume`, so that the caller can keep it instead of the store.
    pub fn with_inline_snapshot(self) -> Result<Self> {
        let inline = InlineSnapshot { fingerprint: self.fingerprint(), snapshot: self.snapshot() };
        let json = serde_json::to_vec(&inline).context(|| "cannot save how far the wait has come")?;
        Ok(Self { resume: Some(format!("{INLINE_MARK}{}", URL_SAFE_NO_PAD.encode(json))), ..self })
    }

    fn restore_inline(&mut self, token: &str) -> Result<()> {
        let advice = || "must be left as continue_wait gave it";
        let inline: InlineSnapshot =
            serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token).context(advice)?).context(advice)?;
        ensure(
            inline.fingerprint == self.fingerprint(),
            "",
            "belongs to other conditions: leave it out to begin anew",
        )?;
        self.restore(inline.snapshot);
        Ok(())
    }

    /// This request, with each field that `changes` sets replaced.
    pub fn overridden_by(mut self, changes: Self) -> Self {
        let has_targets = changes.has_targets();
        let has_threshold = changes.mode.is_some() || changes.quorum.is_some();
        if has_threshold {
            // A new threshold counts only the targets that have not yet been reported to the caller.
            self.targets.retain(|target| target.memory.reported.is_none());
        }
        let began = if has_targets || changes.wake_on.is_some() { changes.began } else { self.began };
        let (mode, quorum) = match has_threshold {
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
            cwd: changes.cwd,
            details: changes.details.or(self.details),
            resume: changes.resume.or(self.resume),
            wake: changes.wake.or(self.wake),
            began,
        }
    }

    /// This stored request, for a machine other than the one that made it.
    pub fn moved(mut self) -> Result<Self> {
        // The other machine has another clock.
        self.began = None;
        for condition in self.conditions_mut() {
            let kind = condition.kind.name();
            let advice = format_args!("was made on another machine, and only that can judge its {kind} condition");
            ensure(condition.kind.spec().is_portable(), "", advice)?;
            if let Kind::Job(job) = &mut condition.kind {
                job.anywhere = true;
            }
        }
        Ok(self)
    }

    pub fn waiting_for(target: impl Into<Kind>, timeout: Span) -> Self {
        Self { targets: vec![Condition::new(target)], timeout: Some(timeout), ..Self::default() }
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
