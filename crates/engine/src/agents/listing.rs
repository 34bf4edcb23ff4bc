//! The most recent agents, and whether hooks are reaching the store.

use jiff::Timestamp;
use serde::Serialize;
use waitfold_core::agents::{Assessment, State};
use waitfold_core::{Cursor, Result, span, text};
use waitfold_hosts as hosts;
use waitfold_store::live;
use waitfold_store::log::{self, END, Event, Filter, Subject};
use waitfold_store::store::Store;

use super::{AGENT, SESSION, SessionKey, Views};

pub const LIMIT: usize = 50;
const SUMMARY_CHARACTERS: usize = 80;
/// Counting stops here, so that its cost does not grow with the store.
const MAX_COUNTED: usize = 1000;

#[derive(Debug, Serialize)]
pub struct Listed {
    pub key: String,
    pub state: State,
    pub provider: String,
    pub session: String,
    pub seq: Cursor,
    /// Seconds since 1970.
    pub at: i64,
    pub data: Data,
}

#[derive(Debug, Serialize)]
pub struct Data {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Health {
    /// `observed` or `no_observations`.
    pub status: &'static str,
    pub database: String,
    pub agent_events: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_event_at: Option<f64>,
}

impl Default for Health {
    fn default() -> Self {
        Self { status: "no_observations", database: String::new(), agent_events: 0, last_event_at: None }
    }
}

impl Health {
    pub fn is_observed(&self) -> bool {
        self.last_event_at.is_some()
    }
}

/// Which agents: those of one host or of all, in one session or in any.
#[derive(Clone, Copy, Debug, Default)]
pub struct Selection<'a> {
    pub provider: Option<&'a str>,
    pub session: Option<&'a str>,
}

impl Selection<'_> {
    fn subjects(&self, family: &str) -> Result<Vec<Subject>> {
        let providers =
            self.provider.map_or(Ok(hosts::names()), |name| hosts::find(name).map(|host| vec![host.name()]))?;
        Ok(providers
            .into_iter()
            .map(|provider| Subject::new([family, provider].into_iter().chain(self.session)))
            .collect())
    }
}

/// The most recent, and all that have not settled, newest first.
pub fn list(store: &Store, selection: Selection<'_>) -> Result<Vec<Listed>> {
    let mut views = Views::default();
    let now = Timestamp::now();
    views.spooled(store);
    let log = store.log()?;
    let wanted = selection.subjects(AGENT)?;
    let is_wanted = |event: &Event| wanted.iter().any(|prefix| Filter::Under(prefix).accepts(&event.subject));
    // One search serves all hosts, since finding that a host has no agents can take a server long.
    let is_everyone = selection.provider.is_none() && selection.session.is_none();
    let prefixes = if is_everyone { vec![Subject::new([AGENT])] } else { wanted.clone() };
    let events = log::recent(log, &prefixes, LIMIT, usize::MAX, is_wanted)?;
    let mut older = live::besides(log, &prefixes, &events)?;
    older.retain(is_wanted);
    let mut listed = Vec::new();
    for (index, event) in events.iter().chain(&older).enumerate() {
        let Some((key, agent, assessment)) = store.skip_unreadable(views.judge_record(store, event, now))?.flatten()
        else {
            continue;
        };
        if index >= events.len() && assessment.state.is_settled() {
            continue;
        }
        let SessionKey { provider, session } = key;
        let seq = assessment.cursor(&agent, agent.cursor.unwrap_or(event.seq));
        let summary = assessment
            .ending
            .and_then(|ending| ending.report)
            .map(|report| text::head(&report, SUMMARY_CHARACTERS).into());
        let profile = agent.profile;
        let data = Data {
            aliases: profile.aliases,
            agent_type: profile.agent_type,
            parent: profile.parent,
            project: profile.project,
            summary,
        };
        listed.push(Listed {
            key: agent.id,
            state: assessment.state,
            provider,
            session,
            seq,
            at: assessment.active_at.as_second(),
            data,
        });
    }
    Ok(listed)
}

/// One agent's state, with its whole report.
pub fn assess(store: &Store, session: &SessionKey, id: &str) -> Result<Option<Assessment>> {
    Ok(Views::default().judge(store, session, id, Timestamp::now())?.map(|(_, judgement)| judgement.assessment))
}

pub fn health(store: &Store, selection: Selection<'_>) -> Result<Health> {
    Views::default().spooled(store);
    let log = store.log()?;
    let mut agent_events = 0;
    let mut last_event_at = None;
    for (agents, sessions) in selection.subjects(AGENT)?.iter().zip(selection.subjects(SESSION)?) {
        let events = log.read_back(Filter::Under(agents), END, 1)?;
        let sessions = if selection.session.is_some() { Filter::Only(&sessions) } else { Filter::Under(&sessions) };
        agent_events += if events.is_empty() { 0 } else { log.count(agents, MAX_COUNTED)? };
        last_event_at =
            events.iter().chain(&log.read_back(sessions, END, 1)?).map(|event| event.at).max().max(last_event_at);
    }
    Ok(Health {
        status: if last_event_at.is_some() { "observed" } else { "no_observations" },
        database: log.location(),
        agent_events,
        last_event_at: last_event_at.map(span::epoch_seconds),
    })
}

/// Whether any hook of these hosts has ever reached the store.
pub(crate) fn has_events_from(store: &Store, provider: Option<&str>) -> Result<bool> {
    let selection = Selection { provider, session: None };
    let subjects = [selection.subjects(AGENT)?, selection.subjects(SESSION)?].concat();
    subjects.iter().try_fold(false, |found, prefix| {
        Ok(found || !store.log()?.read_back(Filter::Under(prefix), END, 1)?.is_empty())
    })
}
