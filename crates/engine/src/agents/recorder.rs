//! Folds a hook's facts into the stored records, by compare-and-append, so that racing hooks lose nothing.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use waitfold_core::agents::{Agent, Dispatch, Fact, Roster};
use waitfold_core::{Error, Result};

use super::{SessionKey, enrol};
use crate::log::Draft;
use crate::store::Store;

pub fn record(store: &Store, dispatch: &Dispatch, patience: Duration) -> Result<()> {
    let began = Instant::now();
    loop {
        let drafts = changes(store, dispatch)?;
        if drafts.is_empty() || store.append(&drafts, patience.saturating_sub(began.elapsed()))?.is_some() {
            return Ok(());
        }
        if began.elapsed() > patience {
            return Err(Error::new("other hooks kept changing the same agent").passing());
        }
    }
}

fn changes(store: &Store, dispatch: &Dispatch) -> Result<Vec<Draft>> {
    let (log, key) = (store.log()?, SessionKey::new(&dispatch.provider, &dispatch.session));
    let records = if dispatch.facts.iter().any(Fact::needs_roster) {
        log.last_each(&key.agents())?
    } else {
        let ids: BTreeSet<_> = dispatch.facts.iter().filter_map(Fact::id).collect();
        ids.into_iter().filter_map(|id| log.last(&key.agents().and(id)).transpose()).collect::<Result<_>>()?
    };
    let session = log.last(&key.own())?;
    let mut before =
        Roster { session: session.as_ref().and_then(|event| event.decode()).unwrap_or_default(), ..Roster::default() };
    records.iter().for_each(|event| drop(enrol(&mut before, event)));
    let last_of: HashMap<_, _> = records.iter().map(|event| (&event.subject, event.seq)).collect();

    let mut after = before.clone();
    after.apply(dispatch);
    let mut drafts = Vec::new();
    for agent in after.agents.values().filter(|agent| before.agents.get(&agent.id) != Some(agent)) {
        let known = before.agents.get(&agent.id).map(handles).unwrap_or_default();
        let new_handles = handles(agent).into_iter().filter(|handle| !known.contains(handle));
        drafts.extend(new_handles.map(|handle| Draft::new(key.index(handle), &agent.id)));
        let subject = key.agents().and(&agent.id);
        let last = last_of.get(&subject).copied().unwrap_or(0);
        drafts.push(Draft::new(subject, agent).if_last_is(last));
    }
    if after.session != before.session {
        drafts.push(Draft::new(key.own(), &after.session).if_last_is(session.map_or(0, |event| event.seq)));
    }
    Ok(drafts)
}

/// A task path is not indexed, since it is never looked up without its session.
fn handles(agent: &Agent) -> Vec<&str> {
    let names = agent.profile.aliases.iter().filter(|alias| !alias.starts_with('/'));
    names.chain([&agent.id]).map(String::as_str).collect()
}
