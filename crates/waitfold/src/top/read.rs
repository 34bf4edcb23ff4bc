//! From the app's listings to a snapshot.

use std::path::Path;

use waitfold_core::scope::Caller;
use waitfold_core::{Result, jobs as job, matcher, rooms as room, sentence};
use waitfold_engine::agents::listing as agents;
use waitfold_engine::agents::listing::Selection;
use waitfold_engine::jobs::output::Reader;
use waitfold_engine::{jobs, rooms};
use waitfold_squad as squad;
use waitfold_store::Store;
use waitfold_sys::trace::Trace;
use waitfold_wait::App;
use waitfold_wait::stored::listing as waits;

use super::model::{Clock, Item, Row, Section, Snapshot, Tone};
use super::tree;

const LAST_LINE_BYTES: u64 = 4096;

pub fn snapshot(App { store, env, .. }: &App) -> Snapshot {
    let home = env.home().or_trace("find the home folder").filter(|home| home.parent().is_some());
    let home = home.map(|home| home.join("").display().to_string());
    let shorten = |text: &str| home.as_ref().map_or_else(|| text.into(), |home| with_tilde(text, home));
    let location = store.log().or_trace("open the log").map(|log| shorten(&log.location())).unwrap_or_default();
    let has_live_host = jobs::has_live_host(store).or_trace("look for a live host").unwrap_or_default();
    let mut snapshot = Snapshot { store: location, has_live_host, ..Snapshot::default() };
    let agents = agents::list(store, Selection::default());
    // An error here is shown with the agents section below.
    let known = agents.as_deref().unwrap_or_default();
    let mut jobs = live_first(jobs::list(store, None), job_row);
    let mut squads = live_first(squad::list(store, None), squad_row);
    if let (Ok(squads), Ok(jobs)) = (&mut squads, &mut jobs) {
        *squads = tree::with_coders(std::mem::take(squads), jobs);
    }
    let sections = [
        ("Waits", live_first(waits::list(store), |wait| wait_row(wait, known))),
        ("Agents", agents.as_deref().map(tree::rows).map_err(Clone::clone)),
        ("Jobs", jobs),
        ("Rooms", live_first(rooms::list(store), |listed| room_row(store, listed))),
        ("Squads", squads),
    ];
    for (title, rows) in sections {
        match rows {
            Ok(rows) if rows.is_empty() => {}
            Ok(rows) => snapshot.sections.push(Section { title, rows }),
            Err(error) => snapshot.problem = Some(error.to_string()),
        }
    }
    snapshot.problem = snapshot.problem.or(store.take_unreadable().first().map(ToString::to_string));
    for row in snapshot.sections.iter_mut().flat_map(|section| &mut section.rows) {
        row.note = shorten(&row.note);
        for fact in &mut row.facts {
            *fact = shorten(fact);
        }
    }
    snapshot
}

/// `text` with `~/` wherever a word begins with `home`.
fn with_tilde(text: &str, home: &str) -> String {
    format!(" {text}").replace(&format!(" {home}"), " ~/").split_off(1)
}

/// The live rows keep an order that their events do not change.
fn live_first<T>(listed: Result<Vec<T>>, row: impl Fn(T) -> Row) -> Result<Vec<Row>> {
    let (mut live, ended): (Vec<_>, Vec<_>) = listed?.into_iter().map(row).partition(Row::is_live);
    live.sort_by_cached_key(|row| (row.name.clone(), format!("{:?}", row.item)));
    Ok([live, ended].concat())
}

/// Enough of an id to tell it from its neighbours. Many ids begin with a time, so this is its end.
pub fn short(id: &str) -> &str {
    &id[id.char_indices().nth_back(5).map_or(0, |(start, _)| start)..]
}

pub fn folder_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into()
}

fn who(Caller { provider, session, subagent, .. }: &Caller, agents: &[agents::Listed]) -> String {
    match (provider, session, subagent) {
        (_, _, Some(id)) => agents.iter().find(|agent| agent.key == *id).map_or_else(|| id.clone(), tree::name),
        (Some(provider), Some(session), None) => tree::session_name(provider, session),
        _ => provider.as_deref().unwrap_or("shell").into(),
    }
}

fn wait_row(wait: waits::Listed, agents: &[agents::Listed]) -> Row {
    let tone = match wait.state {
        "waiting" => Tone::Busy,
        "matched" => Tone::Good,
        "failed" | "error" | "timed_out" | "abandoned" => Tone::Bad,
        _ => Tone::Quiet,
    };
    let is_waiting = tone == Tone::Busy;
    let progress = wait.progress;
    let ready = format!("{} of {} ready", progress.ready, progress.required);
    let mut facts = vec![format!("wait {} · {ready} · deadline {:.0}", wait.id, wait.deadline)];
    let subject = wait.subject();
    facts.extend(wait.continued_as.map(|id| format!("continued as {id}")));
    Row {
        progress: is_waiting.then_some(progress),
        clock: if is_waiting { Clock::Until(wait.deadline) } else { Clock::None },
        note: if subject.is_empty() { ready } else { subject },
        facts,
        ..Row::new(Item::Wait(wait.id), tone, who(&wait.caller, agents), wait.state.replace('_', " "))
    }
}

fn job_row(jobs::Found { job, state, .. }: jobs::Found) -> Row {
    let (tone, state, clock) = match (state, &job.end) {
        (job::State::Running, _) => (Tone::Busy, state.name().into(), Clock::Since(job.started_at)),
        (job::State::Exited, Some(end)) => {
            let tone = if end.exit_code == 0 { Tone::Good } else { Tone::Bad };
            (tone, format!("exit {}", sentence::exit_code(end.exit_code)), Clock::Ago(end.at))
        }
        (_, end) => (Tone::Bad, state.name().into(), end.as_ref().map_or(Clock::None, |end| Clock::Ago(end.at))),
    };
    let took = job.end.as_ref().map(|end| format!(" · took {}", Clock::Since(job.started_at).show(end.at)));
    let place = folder_name(&job.project.folder);
    Row {
        clock,
        note: job.end.as_ref().and_then(|end| end.output.lines().next_back()).unwrap_or_default().into(),
        facts: vec![format!("job {} · {} · in {place}{}", job.id, job.command, took.unwrap_or_default())],
        ..Row::new(Item::Job(job.id), tone, job.name, state)
    }
}

fn squad_row(squad::Found { run, .. }: squad::Found) -> Row {
    let (tone, clock) = match run.state {
        state if !state.is_final() => (Tone::Busy, Clock::Since(run.started_at)),
        state if state.is_success() => (Tone::Good, Clock::Ago(run.since)),
        waitfold_squad::model::run::State::Cancelled => (Tone::Quiet, Clock::Ago(run.since)),
        _ => (Tone::Bad, Clock::Ago(run.since)),
    };
    let state = if run.is_applied { "applied".into() } else { run.state.name().replace('_', " ") };
    Row {
        clock,
        note: run.summary.first().cloned().unwrap_or_default(),
        facts: vec![format!("squad {} · in {}", run.id, run.checkout.display()), run.title.clone()],
        ..Row::new(Item::Squad(run.id), tone, run.title, state)
    }
}

/// The last `lines` of a job's output, if its log is on this machine.
pub fn output(store: &Store, id: &str, bytes: u64, lines: usize) -> Option<String> {
    let reader = Reader::open(store, id).or_else(|cause| {
        let listed = jobs::list(store, None).or_trace("list the jobs").unwrap_or_default();
        listed.iter().find(|found| found.job.id == id).map_or(Err(cause), |found| Reader::of(store, &found.job))
    });
    let tail = reader.and_then(|reader| reader.last_bytes(bytes)).or_trace("read a job's output")?;
    Some(matcher::last_lines(&tail, lines, usize::MAX))
}

/// Shows the last line of each running or lost job. Only its log file has that, since output raises no event.
pub fn last_lines(store: &Store, snapshot: &mut Snapshot) {
    for row in snapshot.sections.iter_mut().flat_map(|section| &mut section.rows) {
        if let Item::Job(id) = &row.item
            && (row.is_live() || row.state == job::State::Lost.name())
        {
            row.note = output(store, id, LAST_LINE_BYTES, 1).unwrap_or_default();
        }
    }
}

fn room_row(store: &Store, rooms::Listed { room, updated_at, summary, members }: rooms::Listed) -> Row {
    let tone = match summary.state {
        room::State::Owned | room::State::Reserved => Tone::Busy,
        room::State::OwnerGone | room::State::StaleOwner => Tone::Stuck,
        room::State::Idle | room::State::Dormant | room::State::Closed => Tone::Quiet,
    };
    let mut turn = Vec::new();
    turn.extend(room.owner().map(|id| format!("{id} has the turn")));
    turn.extend(room.reserved_for().map(|id| format!("for {id}")));
    if !room.queue.is_empty() {
        turn.push(format!("next: {}", room.queue.join(", ")));
    }
    let turn = turn.join(", ");
    let events = rooms::recent_events(store, &room.id, 8).or_trace("read a room's events").unwrap_or_default();
    let last_message = events.iter().find_map(|(_, event)| event.payload.as_ref());
    let note = match last_message {
        Some(message) if turn.is_empty() => format!("“{}”", message.body),
        Some(message) => format!("{turn} · “{}”", message.body),
        None => turn.clone(),
    };
    let members: Vec<_> = members.iter().map(|member| format!("{} ({})", member.agent_id, member.status)).collect();
    Row {
        clock: Clock::Ago(events.first().map_or(updated_at, |(entry, _)| entry.at.max(updated_at))),
        note,
        facts: vec![room.path.display().to_string(), format!("members: {}", members.join(", ")), turn],
        ..Row::new(Item::Room(room.id), tone, folder_name(&room.path), summary.state.name().replace('_', " "))
    }
}
