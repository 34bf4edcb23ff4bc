//! Folds a hook's facts into the stored records, by compare-and-append, so that racing hooks lose nothing.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use waitfold_core::agents::{Agent, Dispatch, Fact, Roster};
use waitfold_core::{Cursor, Error, Result};
use waitfold_store::live;
use waitfold_store::log::{Draft, Event, Filter, Subject};
use waitfold_store::origin::Origin;
use waitfold_store::outbox::Outbox;
use waitfold_store::store::Store;
use waitfold_wait::App;

use super::{SessionKey, add_to_roster, handle_index, view};

/// Holds what a hook could not commit in time.
pub(super) const SPOOL: Outbox<Dispatch> = Outbox { folder: "spool", deliver: record };

/// Stores a hook's facts, or spools them if the store does not take them in time.
pub fn submit(app: &App, dispatch: &Dispatch, timeout: Duration) -> Result<()> {
    let name = format!("{:020}-{}", dispatch.at.as_microsecond(), waitfold_sys::random_id(6));
    SPOOL.submit(&app.store, &app.env, &name, dispatch, timeout)
}

fn record(store: &Store, dispatch: &Dispatch, timeout: Duration) -> Result<()> {
    store.update(timeout, || Ok::<_, Error>(((), changes(store, dispatch)?))).map(drop)
}

/// A session's records as they were read, and as they are to be stored.
struct Edit {
    key: SessionKey,
    last_of: HashMap<Subject, Cursor>,
    /// The subjects that an earlier delivery of the same hook has stored. `before` holds the records from before that.
    delivered: BTreeSet<Subject>,
    before: Roster,
    after: Roster,
}

impl Edit {
    fn new(store: &Store, key: SessionKey, records: Vec<Event>, origin: Option<&Origin>) -> Result<Self> {
        let log = store.log()?;
        let mut delivered = BTreeSet::new();
        let mut undo = |event: Event| -> Result<Option<Event>> {
            if !origin.is_some_and(|origin| origin.is_on(&event)) {
                return Ok(Some(event));
            }
            delivered.insert(event.subject.clone());
            Ok(log.read_back(Filter::Only(&event.subject), event.seq, 1)?.pop())
        };
        let session = log.last(&key.own())?.map_or(Ok(None), &mut undo)?;
        let records: Vec<_> = records.into_iter().filter_map(|event| undo(event).transpose()).collect::<Result<_>>()?;
        let mut before = Roster::default();
        if let Some(event) = &session {
            before.session = event.decode()?;
        }
        for event in &records {
            add_to_roster(store, &mut before, event)?;
        }
        let last_of = records.into_iter().chain(session).map(|event| (event.subject, event.seq)).collect();
        Ok(Self { key, last_of, delivered, after: before.clone(), before })
    }

    fn drafts(&self) -> Result<Vec<Draft>> {
        let Self { key, last_of, delivered, before, after } = self;
        let last = |subject: &Subject| last_of.get(subject).copied().unwrap_or(0);
        let mut drafts = Vec::new();
        for agent in after.agents.values().filter(|agent| before.agents.get(&agent.id) != Some(agent)) {
            let known = before.agents.get(&agent.id).map(handles).unwrap_or_default();
            let new_handles = handles(agent).into_iter().filter(|handle| !known.contains(handle));
            for handle in new_handles {
                drafts.push(Draft::new(key.index(handle), &agent.id)?);
            }
            let subject = key.agents().and(&agent.id);
            drafts.push(Draft::new(subject.clone(), agent)?.if_last_is(last(&subject)));
            let was_at_work =
                |known: &Agent| known.ending.is_none() && known.moved_to.is_none() && known.host == agent.host;
            if !before.agents.get(&agent.id).is_some_and(was_at_work) {
                drafts.push(live::entry(&subject));
            }
        }
        if after.session != before.session {
            drafts.push(Draft::new(key.own(), &after.session)?.if_last_is(last(&key.own())));
        }
        drafts.retain(|draft| !delivered.contains(&draft.subject));
        Ok(drafts)
    }
}

fn changes(store: &Store, dispatch: &Dispatch) -> Result<Vec<Draft>> {
    let log = store.log()?;
    let key = SessionKey::new(&dispatch.provider, &dispatch.session);
    let records = if dispatch.facts.iter().any(Fact::needs_roster) {
        log.last_each(&key.agents())?
    } else {
        let ids: BTreeSet<_> = dispatch.facts.iter().filter_map(Fact::id).collect();
        ids.into_iter().filter_map(|id| log.last(&key.agents().and(id)).transpose()).collect::<Result<_>>()?
    };
    let origin = Origin::new(store, dispatch)?;
    let mut edit = Edit::new(store, key, records, origin.as_ref())?;
    // A record dated in the future means that the clock was set back. This hook is still newer, so it must not seem
    // late.
    match edit.before.agents.values().map(|agent| agent.seen_at).max().filter(|at| *at > Timestamp::now()) {
        Some(at) => edit.after.apply(&Dispatch { at, ..dispatch.clone() }),
        None => edit.after.apply(dispatch),
    }
    let mut elsewhere = Vec::new();
    for fact in &dispatch.facts {
        match (fact, &dispatch.host) {
            (Fact::SessionLeft, Some(host)) => elsewhere.push(Draft::marker(edit.key.index(host))),
            (Fact::SessionEntered { records }, Some(host)) => {
                elsewhere.extend(bring_agents(store, host, records.as_ref(), dispatch.at, &mut edit)?);
            }
            _ => {}
        }
    }
    let drafts = edit.drafts()?.into_iter().chain(elsewhere);
    Ok(match origin {
        Some(origin) => drafts.map(|draft| origin.put_on(draft)).collect(),
        None => drafts.collect(),
    })
}

/// Moves the running agents here from the session that `host` left last. Returns the changes to that session.
fn bring_agents(
    store: &Store,
    host: &str,
    records: Option<&PathBuf>,
    now: Timestamp,
    entered: &mut Edit,
) -> Result<Vec<Draft>> {
    let log = store.log()?;
    let entry = log.last_each(&handle_index(host))?.into_iter().max_by_key(|entry| entry.seq);
    let Some(key) = entry.and_then(|entry| SessionKey::of_entry(&entry.subject)).filter(|key| *key != entered.key)
    else {
        return Ok(Vec::new());
    };
    let agents = log.last_each(&key.agents())?;
    let mut left = Edit::new(store, key, agents, None)?;
    for agent in view::at_work(store, &left.key, &left.before, now).filter(|agent| agent.host.as_deref() == Some(host))
    {
        entered.after.adopt(agent, records);
        let moved = Agent { moved_to: Some(entered.key.session.clone()), ..agent.clone() };
        left.after.agents.insert(agent.id.clone(), moved);
    }
    left.drafts()
}

/// A task path is not indexed, since it is never looked up without its session.
fn handles(agent: &Agent) -> Vec<&str> {
    let names = agent.profile.aliases.iter().filter(|alias| !alias.starts_with('/'));
    names.chain([&agent.id]).map(String::as_str).collect()
}
