//! Agents under their parents and sessions, and coders under their squads.

use std::collections::BTreeMap;

use jiff::Timestamp;
use waitfold_core::agents::State;
use waitfold_engine::agents::SessionKey;
use waitfold_engine::agents::listing::Listed;

use super::model::{Clock, Item, Row, Tone};
use super::read::{folder_name, short};

/// The last part of its task path, else its name or type.
pub fn name(agent: &Listed) -> String {
    match (agent.data.aliases.first(), &agent.data.agent_type) {
        (Some(alias), _) => folder_name(alias.as_ref()),
        (None, Some(kind)) => format!("{kind} {}", short(&agent.key)),
        (None, None) => agent.key.clone(),
    }
}

pub fn session_name(provider: &str, session: &str) -> String {
    format!("{provider} {}", short(session))
}

fn row(session: &SessionKey, agent: &Listed, branch: String) -> Row {
    let (tone, note) = match agent.state {
        State::Running => (Tone::Busy, ""),
        State::Idle => (Tone::Busy, "waits for work that it started"),
        State::Blocked => (Tone::Stuck, "at a permission prompt"),
        State::Stalled => (Tone::Stuck, ""),
        State::Stopped => (Tone::Good, ""),
        State::Error | State::Aborted | State::Lost => (Tone::Bad, ""),
    };
    let names = [&agent.key].into_iter().chain(&agent.data.aliases).chain(&agent.data.agent_type);
    Row {
        branch,
        clock: Timestamp::from_second(agent.at).map_or(Clock::None, Clock::Ago),
        note: agent.data.summary.as_deref().unwrap_or(note).into(),
        facts: vec![names.map(String::as_str).collect::<Vec<_>>().join(" · ")],
        ..Row::new(Item::Agent(session.clone(), agent.key.clone()), tone, name(agent), agent.state.name())
    }
}

/// The tree lines before one of `count` siblings, and those before that sibling's children.
fn lines(index: usize, count: usize) -> (&'static str, &'static str) {
    if index + 1 == count { ("└ ", "  ") } else { ("├ ", "│ ") }
}

/// Takes each squad's coders out of `jobs`. They are named after the run and their task.
pub fn with_coders(squads: Vec<Row>, jobs: &mut Vec<Row>) -> Vec<Row> {
    let mut rows = Vec::new();
    for squad in squads {
        let Item::Squad(id) = &squad.item else { continue };
        let prefix = format!("{id}-");
        let coders: Vec<_> = jobs.extract_if(.., |job| job.name.starts_with(&prefix)).collect();
        let count = coders.len();
        rows.push(squad);
        rows.extend(coders.into_iter().enumerate().map(|(index, job)| Row {
            branch: lines(index, count).0.into(),
            name: job.name[prefix.len()..].into(),
            ..job
        }));
    }
    rows
}

/// Moves `agents` and all below them from `rest` to `rows`.
fn add_subtrees<'a>(
    session: &SessionKey,
    agents: &[&'a Listed],
    indent: &str,
    rest: &mut Vec<&'a Listed>,
    rows: &mut Vec<Row>,
) {
    for (index, agent) in agents.iter().enumerate() {
        let (own_lines, child_lines) = lines(index, agents.len());
        rows.push(row(session, agent, format!("{indent}{own_lines}")));
        let children: Vec<_> = rest.extract_if(.., |child| child.data.parent.as_ref() == Some(&agent.key)).collect();
        add_subtrees(session, &children, &format!("{indent}{child_lines}"), rest, rows);
    }
}

/// Live ones come first. They are in the order of their names, so that activity does not shuffle them.
pub fn rows(agents: &[Listed]) -> Vec<Row> {
    let mut sessions = BTreeMap::<_, Vec<_>>::new();
    for agent in agents {
        sessions.entry(SessionKey::new(&agent.provider, &agent.session)).or_default().push(agent);
    }
    let age = |agent: &&Listed| agent.state.is_settled().then_some(-agent.at);
    let mut sessions: Vec<_> = sessions.into_iter().collect();
    sessions.sort_by_key(|(_, agents)| agents.iter().map(age).min());
    let mut rows = Vec::new();
    for (session, mut rest) in sessions {
        rest.sort_by_key(|agent| (age(agent), name(agent)));
        let project = rest.iter().find_map(|agent| agent.data.project.as_deref()).unwrap_or_default();
        let heading = session_name(&session.provider, &session.session);
        rows.push(Row {
            note: folder_name(project.as_ref()),
            facts: vec![format!("session {}", session.session), project.into()],
            ..Row::new(Item::Session(session.clone()), Tone::Heading, heading, "")
        });
        let known: Vec<_> = rest.iter().map(|agent| Some(&agent.key)).collect();
        let roots: Vec<_> = rest.extract_if(.., |agent| !known.contains(&agent.data.parent.as_ref())).collect();
        add_subtrees(&session, &roots, "", &mut rest, &mut rows);
        // Any agents left over have parents that form a cycle.
        add_subtrees(&session, &rest, "", &mut Vec::new(), &mut rows);
    }
    rows
}
