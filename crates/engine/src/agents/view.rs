//! Sessions as a reader sees them: kept up to date from the log, the spool and the hosts' own records.

use std::collections::HashMap;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use waitfold_core::agents::{Agent, Dispatch, Fact, Roster, Standing, State, Testimony, Witness};
use waitfold_core::{Cursor, Result, span};
use waitfold_hosts as hosts;
use waitfold_hosts::Records;
use waitfold_store::log::{Event, Filter};
use waitfold_store::origin::ForeignClock;
use waitfold_store::presence;
use waitfold_store::store::Store;

use super::recorder::SPOOL;
use super::{SessionKey, enrol};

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

/// All conditions of one wait share this, so a hundred agents of one session cost one reading.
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
    fn witness<'a>(&'a mut self, store: &'a Store, key: &'a SessionKey) -> Outside<'a> {
        Outside { store, provider: &key.provider, evidence: self, paths: Vec::new() }
    }
}

/// An agent's standing, and what could change it besides the log.
pub struct Judgement {
    pub standing: Standing,
    pub paths: Vec<PathBuf>,
}

impl Views {
    /// In a new round of looks, forgets what was read, so that the next question looks again.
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
        store.side_path(SPOOL.folder)
    }

    /// What hooks have spooled and we could not store, as in a sandbox.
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

    /// Reads what is new of a session, and says whether any of its agents' records was.
    pub fn refresh(&mut self, store: &Store, key: &SessionKey) -> Result<bool> {
        let is_ours = |dispatch: &&Dispatch| dispatch.provider == key.provider && dispatch.session == key.session;
        let spooled: Vec<_> = self.spooled(store).iter().filter(is_ours).cloned().collect();
        let (log, view) = (store.log()?, self.sessions.entry(key.clone()).or_default());
        let head = log.head()?;
        let records = match view.cursor {
            Some(cursor) if cursor == head => Vec::new(),
            Some(cursor) if cursor < head => log.read(Filter::Under(&key.agents()), cursor, usize::MAX)?,
            _ => log.last_each(&key.agents())?,
        };
        if view.cursor != Some(head) {
            view.stored.session = log.get(&key.own())?.unwrap_or_default();
            for event in &records {
                enrol(store, &mut view.stored, event)?;
            }
            view.foreign_clock =
                records.iter().max_by_key(|it| it.seq).map_or(view.foreign_clock, |it| ForeignClock::of(store, it));
            view.stored.pair_spawns();
        }
        view.overlaid = (!spooled.is_empty()).then(|| {
            let mut roster = view.stored.clone();
            spooled.iter().filter(|it| !is_overtaken(it, &view.stored)).for_each(|dispatch| roster.apply(dispatch));
            roster.agents.values_mut().for_each(|agent| agent.cursor = agent.cursor.or(Some(head + 1)));
            roster
        });
        (view.cursor, view.is_fresh) = (Some(head), true);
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
        let mut witness = self.evidence.witness(store, key);
        let standing = witness.standing(roster, agent, view.foreign_clock, now);
        Ok(Some((agent.clone(), Judgement { standing, paths: witness.paths })))
    }

    /// Judges the agent that `record` is of, unless it has moved on. The rest of its session is read only if it has
    /// children.
    pub fn judge_record(
        &mut self,
        store: &Store,
        record: &Event,
        now: Timestamp,
    ) -> Result<Option<(SessionKey, Agent, Standing)>> {
        let mut alone = Roster::default();
        let Some(key) = SessionKey::of(&record.subject) else { return Ok(None) };
        let id = enrol(store, &mut alone, record)?;
        if alone.agents[&id].moved_to.is_some() {
            return Ok(None);
        }
        if !alone.agents[&id].owned.is_empty() {
            return Ok(self.judge(store, &key, &id, now)?.map(|(agent, judgement)| (key, agent, judgement.standing)));
        }
        let (mut witness, clock) = (self.evidence.witness(store, &key), ForeignClock::of(store, record));
        let mut standing = witness.standing(&alone, &alone.agents[&id], clock, now);
        // The end of a session changes nothing for an agent that has stopped.
        if standing.state != State::Stopped {
            alone.session = store.log()?.get(&key.own())?.unwrap_or_default();
            standing = witness.standing(&alone, &alone.agents[&id], clock, now);
        }
        Ok(alone.agents.remove(&id).map(|agent| (key, agent, standing)))
    }
}

/// The spool is read before the log. In between, a stop may have been stored, and the agent's next start after it.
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
        let mut witness = evidence.witness(store, key);
        agent.moved_to.is_none() && !roster.standing(agent, &mut witness, now).state.is_settled()
    })
}

struct Outside<'a> {
    store: &'a Store,
    provider: &'a str,
    evidence: &'a mut Evidence,
    paths: Vec<PathBuf>,
}

impl Outside<'_> {
    /// An agent is judged by the clock of its own machine, and the times are given by ours.
    fn standing(&mut self, roster: &Roster, agent: &Agent, clock: Option<ForeignClock>, now: Timestamp) -> Standing {
        let lead = clock.map_or(SignedDuration::ZERO, |clock| clock.lead(self.store));
        let mut standing = roster.standing(agent, self, span::shifted(now, lead));
        standing.recheck_at.iter_mut().chain([&mut standing.active_at]).for_each(|at| *at = span::shifted(*at, -lead));
        standing
    }
}

impl Witness for Outside<'_> {
    fn testimony(&mut self, agent: &Agent) -> Testimony {
        let Some(path) = agent.profile.records.as_ref().filter(|path| path.is_absolute()) else {
            return Testimony::default();
        };
        let reader =
            self.evidence.records.entry(path.clone()).or_insert_with(|| hosts::find(self.provider).ok()?.records(path));
        let Some(reader) = reader else { return Testimony::default() };
        self.paths.extend(reader.paths(agent));
        reader.testimony(agent)
    }

    fn is_gone(&mut self, host: &str) -> bool {
        *self.evidence.gone.entry(host.into()).or_insert_with(|| presence::is_gone(self.store, host))
    }
}
