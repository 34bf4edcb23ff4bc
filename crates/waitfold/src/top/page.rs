//! What Enter shows: a report, a log, a request or a room's history.

use jiff::Timestamp;
use serde_json::json;
use waitfold_core::condition::Condition;
use waitfold_core::{Result, redact};
use waitfold_engine::agents::listing;
use waitfold_engine::{jobs, rooms};
use waitfold_squad as squad;
use waitfold_store::Store;
use waitfold_wait::stored;

use super::model::{Clock, Item, Page, Row};
use super::read;
use crate::gist::gist;
use crate::output::plain;

const LOG_BYTES: u64 = 64 * 1024;
const ROOM_EVENTS: usize = 100;

pub fn of(store: &Store, row: &Row) -> Page {
    let text = text(store, &row.item).unwrap_or_else(|error| error.to_string());
    Page { text, is_log: matches!(row.item, Item::Job(_) | Item::Room(_)) }
}

fn text(store: &Store, item: &Item) -> Result<String> {
    Ok(match item {
        Item::Wait(id) => {
            let request = stored::request(store, id)?;
            let list = |title: &str, conditions: &[Condition]| {
                let lines: String = conditions.iter().map(|condition| format!("  {}\n", describe(condition))).collect();
                if lines.is_empty() { lines } else { format!("{title}\n{lines}") }
            };
            list("Waits for", &request.targets) + &list("Wakes on", &request.wake_on.unwrap_or_default())
        }
        Item::Agent(session, id) => {
            let assessment = listing::assess(store, session, id)?;
            let report = assessment.and_then(|assessment| match assessment.ending {
                Some(ending) => ending.report.or(ending.evidence),
                None => assessment.awaits.map(|work| format!("Waits for {work}")),
            });
            report.unwrap_or_else(|| "No report.".into())
        }
        Item::Job(id) => match read::output(store, id, LOG_BYTES, usize::MAX) {
            Some(output) => output,
            None => jobs::by_id(store, id)?.and_then(|found| found.job.end).map(|end| end.output).unwrap_or_default(),
        },
        Item::Room(id) => {
            let now = Timestamp::now();
            let mut lines = String::new();
            for (entry, _) in rooms::recent_events(store, id, ROOM_EVENTS)?.iter().rev() {
                lines += &format!("{:>7}  {}\n", Clock::Ago(entry.at).show(now), gist(&entry.into()));
            }
            lines
        }
        Item::Squad(id) => squad::find(store, id)?.run.summary.join("\n"),
        Item::Session(_) => String::new(),
    })
}

fn describe(condition: &Condition) -> String {
    let mut fields = json!(condition);
    redact::event(&mut fields);
    let others = fields.as_object().into_iter().flatten().filter(|(name, _)| *name != "kind");
    others.fold(plain(&fields["kind"]), |line, (name, value)| format!("{line}  {name}={}", plain(value)))
}
