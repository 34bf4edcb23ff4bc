//! Sessions as a reader sees them: kept up to date from the log, the spool and the hosts' own records.

use std::collections::HashMap;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use waitfold_core::agents::{Agent, Assessment, Dispatch, Fact, HostReader, HostStatus, Roster, State};
use waitfold_core::{Cursor, Result, span};
use waitfold_hosts as hosts;
use waitfold_hosts::Records;
use waitfold_store::log::{Event, Filter};
use waitfold_store::origin::ForeignClock;
use waitfold_store::presence;
use waitfold_store::store::Store;

use super::recorder::SPOOL;
use super::{SessionKey, add_to_roster};

#[derive(Default)]
struct View {
    stored: Roster,
    /// `stored`, with what is still spooled applied.
    overlaid: Option<Roster>,
    /// How far the log has been read. Unset before the first reading.
    cursor: Option<Cursor>,
    is_fresh: bool,
    /// Set if the session runs on another machine.
    foreign_clock: Option<ForeignClock>,
}

/// Shared by all conditions of one wait, so that a session is read once however many of its agents are awaited.
#[derive(Default)]
pub struct Views {
    sessions: HashMap<SessionKey, View>,
    spooled: Option<Vec<Dispatch>>,
    evidence: Evidence,
    round: u64,
}

/// What has been read outside the log: hosts' status records, and which hosts are gone.
#[derive(Default)]
struct Evidence {
    records: HashMap<PathBuf, Option<Box<dyn Records>>>,
    gone: HashMap<String, bool>,
}

impl Evidence {
    fn reader<'a>(&'a mut self, store: &'a Store, key: &'a SessionKey) -> EvidenceReader<'a> {
        EvidenceReader { store, provider: &key.provider, evidence: self, paths: Vec::new() }
    }
}

/// An agent's assessed state, and the files outside the log that could change it.
pub struct Judgement {
    pub assessment: Assessment,
    pub paths: Vec<PathBuf>,
}

impl Views {
    /// Drops the cached reads when a new round of looks begins.
    pub fn enter_round(&mut self, round: u64) {
        if std::mem::replace(&mut self.round, round) == round {
            return;
        }
        for view in self.sessions.values_mut() {
            view.is_fresh = false;
        }
        self.spooled = None;
        self.evidence.gone.clear();
    }

    pub fn spool_path(store: &Store) -> Result<PathBuf> {
        store.data_path(SPOOL.folder)
    }

    /// The facts that hooks have spooled and that we could not move to the store, as in a sandbox.
    pub fn spooled(&mut self, store: &Store) -> &[Dispatch] {
        self.spooled.get_or_insert_with(|| SPOOL.undelivered(store))
    }

    pub fn roster(&mut self, store: &Store, key: &SessionKey) -> Result<&Roster> {
        if !self.sessions.get(key).is_some_and(|view| view.is_fresh) {
            self.refresh(store, key)?;
        }
        let view = &self.sessions[key];
        Ok(view.overlaid.as_ref().unwrap_or(&view.stored))
    }

    /// Reads a session's new events, and returns whether any agent's record changed.
    pub fn refresh(&mut self, store: &Store, key: &SessionKey) -> Result<bool> {
        let is_ours = |dispatch: &&Dispatch| dispatch.provider == key.provider && dispatch.session == key.session;
        let spooled: Vec<_> = self.spooled(store).iter().filter(is_ours).cloned().collect();
        let log = store.log()?;
        let view = self.sessions.entry(key.clone()).or_default();
        let head = log.head()?;
        let records = match view.cursor {
            Some(cursor) if cursor == head => Vec::new(),
            Some(cursor) if cursor < head => log.read(Filter::Under(&key.agents()), cursor, usize::MAX)?,
            _ => log.last_each(&key.agents())?,
        };
        if view.cursor != Some(head) {
            view.stored.session = log.get(&key.own())?.unwrap_or_default();
            for event in &records {
                add_to_roster(store, &mut view.stored, event)?;
            }
            view.foreign_clock =
                records.iter().max_by_key(|it| it.seq).map_or(view.foreign_clock, |it| ForeignClock::of(store, it));
            view.stored.pair_spawns();
        }
        view.overlaid = (!spooled.is_empty()).then(|| {
            let mut roster = view.stored.clone();
            for dispatch in spooled.iter().filter(|dispatch| !is_overtaken(dispatch, &view.stored)) {
                roster.apply(dispatch);
            }
            for agent in roster.agents.values_mut() {
                agent.cursor.get_or_insert(head + 1);
            }
            roster
        });
        view.cursor = Some(head);
        view.is_fresh = true;
        Ok(!records.is_empty())
    }

    pub fn judge(
        &mut self,
        store: &Store,
        key: &SessionKey,
        id: &str,
        now: Timestamp,
    ) -> Result<Option<(Agent, Judgement)>> {
        self.roster(store, key)?;
        let view = &self.sessions[key];
        let roster = view.overlaid.as_ref().unwrap_or(&view.stored);
        let Some(agent) = roster.agents.get(id) else { return Ok(None) };
        let mut reader = self.evidence.reader(store, key);
        let assessment = reader.assess(roster, agent, view.foreign_clock, now);
        Ok(Some((agent.clone(), Judgement { assessment, paths: reader.paths })))
    }

    /// Assesses the agent in `record`, unless it has moved to another session. The rest of the session is read only if
    /// the agent has children.
    pub fn judge_record(
        &mut self,
        store: &Store,
        record: &Event,
        now: Timestamp,
    ) -> Result<Option<(SessionKey, Agent, Assessment)>> {
        let mut alone = Roster::default();
        let Some(key) = SessionKey::of(&record.subject) else { return Ok(None) };
        let id = add_to_roster(store, &mut alone, record)?;
        if alone.agents[&id].moved_to.is_some() {
            return Ok(None);
        }
        if !alone.agents[&id].owned.is_empty() {
            return Ok(self.judge(store, &key, &id, now)?.map(|(agent, judgement)| (key, agent, judgement.assessment)));
        }
        let mut reader = self.evidence.reader(store, &key);
        let clock = ForeignClock::of(store, record);
        let mut assessment = reader.assess(&alone, &alone.agents[&id], clock, now);
        // The end of a session changes nothing for an agent that has stopped.
        if assessment.state != State::Stopped {
            alone.session = store.log()?.get(&key.own())?.unwrap_or_default();
            assessment = reader.assess(&alone, &alone.agents[&id], clock, now);
        }
        Ok(alone.agents.remove(&id).map(|agent| (key, agent, assessment)))
    }
}

/// Whether a spooled entry is out of date. The spool is read before the log, so in between its stop may have been
/// stored, followed by the agent's next start.
fn is_overtaken(spooled: &Dispatch, stored: &Roster) -> bool {
    let has_restarted = |id| stored.agents.get(id).is_some_and(|it| it.endings > 0 && it.started_at > spooled.at);
    spooled.facts.iter().any(|fact| matches!(fact, Fact::Ended { id, .. } if has_restarted(id)))
}

/// The agents of a roster that are still in it and have not settled.
pub(super) fn at_work<'a>(
    store: &'a Store,
    key: &'a SessionKey,
    roster: &'a Roster,
    now: Timestamp,
) -> impl Iterator<Item = &'a Agent> {
    let mut evidence = Evidence::default();
    roster.agents.values().filter(move |agent| {
        let mut reader = evidence.reader(store, key);
        agent.moved_to.is_none() && !roster.assess(agent, &mut reader, now).state.is_settled()
    })
}

struct EvidenceReader<'a> {
    store: &'a Store,
    provider: &'a str,
    evidence: &'a mut Evidence,
    paths: Vec<PathBuf>,
}

impl EvidenceReader<'_> {
    /// Assesses an agent by the clock of its own machine, and converts the resulting times to our clock.
    fn assess(&mut self, roster: &Roster, agent: &Agent, clock: Option<ForeignClock>, now: Timestamp) -> Assessment {
        let lead = clock.map_or(SignedDuration::ZERO, |clock| clock.lead(self.store));
        let mut assessment = roster.assess(agent, self, span::shifted(now, lead));
        assessment.recheck_at = assessment.recheck_at.map(|at| span::shifted(at, -lead));
        assessment.active_at = span::shifted(assessment.active_at, -lead);
        assessment
    }
}

impl HostReader for EvidenceReader<'_> {
    fn host_status(&mut self, agent: &Agent) -> HostStatus {
        let Some(path) = agent.profile.records.as_ref().filter(|path| path.is_absolute()) else {
            return HostStatus::default();
        };
        let reader =
            self.evidence.records.entry(path.clone()).or_insert_with(|| hosts::find(self.provider).ok()?.records(path));
        let Some(reader) = reader else { return HostStatus::default() };
        self.paths.extend(reader.paths(agent));
        reader.host_status(agent)
    }

    fn is_approved(&mut self, agent: &Agent) -> bool {
        hosts::find(self.provider).is_ok_and(|host| hosts::prompt::is_approved(host, agent))
    }

    fn is_gone(&mut self, host: &str) -> bool {
        *self.evidence.gone.entry(host.into()).or_insert_with(|| presence::is_gone(self.store, host))
    }
}
