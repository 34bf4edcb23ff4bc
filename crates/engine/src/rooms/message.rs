//! Watches for a room's messages. They count as read only once the caller has them.

use serde_json::json;
use waitfold_core::Result;
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::message::Message;
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::outcome::AVAILABLE;
use waitfold_core::rooms::{EventType, Identity, Marks, Observed, Selection};
use waitfold_store::store::Store;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::{Delivery, Observer, Offer, Source, Start};

use crate::rooms::history::{Batch, EVENTS_AT_ONCE, RESULT_BYTES, Scan};
use crate::rooms::{self, Place, RoomClient, RoomLog};

/// A quiet reader's cursor is moved once it has passed over this many entries, so that no wait rereads a long history.
const SKIPS_WORTH_A_WRITE: usize = 128;

struct Reader {
    selection: Selection,
    /// What counts as read already.
    read: Marks,
    /// The batch follows on what the member has read, so delivering it leaves no gap.
    moves_cursor: bool,
    scan: Scan,
    /// The one agent that can end this wait, if only its messages count.
    sender: Option<String>,
    is_closed: bool,
}

struct MessageSource {
    spec: Message,
    who: Identity,
    place: Place,
    is_background: bool,
    reader: Option<Reader>,
    /// The marks to store once the last observation has been delivered.
    pending_marks: Option<Marks>,
}

pub fn start(spec: &mut Message, start: &Start<'_>) -> Result<Observer> {
    let client = RoomClient::new(start.app, start.caller, spec.agent.as_deref(), spec.room.as_deref())?;
    spec.agent = Some(client.who.id.clone());
    let after = start.checkpoint()?.or(spec.after);
    Ok(Observer::Local(Box::new(MessageSource {
        spec: Message { after, ..spec.clone() },
        place: client.place()?.clone(),
        who: client.who,
        is_background: start.is_background,
        reader: None,
        pending_marks: None,
    })))
}

impl MessageSource {
    fn begin(&self, room_log: RoomLog<'_>) -> Result<Reader> {
        // Join first, since only a member can be sent a message.
        let changed = room_log.change(|room, context| {
            if !self.spec.peek && !room.is_closed() {
                room_log.admit(room, &self.place, &self.who, context)?;
            }
            Ok(None)
        })?;
        let room = changed.room;
        let selection = self.spec.selection(&room, &self.who.id, rooms::rule_context(room_log.store))?;
        let stored = room_log.marks(&room, &self.who.id)?;
        let is_stored = selection.uses_stored_cursor();
        let read = match self.spec.after {
            Some(cursor) => Marks { cursor, ..Marks::default() },
            None if is_stored => stored.clone(),
            None => Marks { cursor: room_log.store.log()?.head()?, ..Marks::default() },
        };
        let moves_cursor = is_stored && !self.spec.peek && read.cursor <= stored.cursor;
        let sender = selection.from.as_ref().and_then(|sender| room.member(sender)?.participant.clone());
        Ok(Reader {
            selection,
            moves_cursor,
            scan: Scan::new(read.cursor, Batch::new(EVENTS_AT_ONCE, RESULT_BYTES)),
            read,
            sender,
            is_closed: room.is_closed(),
        })
    }

    fn read(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        let room_log = RoomLog::new(&look.app.store, &self.place.key);
        look.log(&room_log.history())?;
        let reader = match self.reader.take() {
            Some(reader) => reader,
            None => self.begin(room_log)?,
        };
        if !reader.selection.uses_stored_cursor() {
            // No cursor is stored for this reader, so only the checkpoint can keep its place.
            self.spec.after = Some(reader.read.cursor);
        }
        let Reader { selection, read, moves_cursor, scan, sender, is_closed } = self.reader.insert(reader);
        scan.advance(room_log, |cursor, event| {
            *is_closed |= event.event_type == EventType::Close;
            selection.accepts(event) && !read.has_read(cursor, event)
        })?;
        // The room may have been reopened since the close event.
        *is_closed = *is_closed && room_log.load()?.is_some_and(|room| room.is_closed());
        let is_worth_a_write = scan.last().is_some() || scan.skipped >= SKIPS_WORTH_A_WRITE;
        self.pending_marks = selection.marks(scan.searched).filter(|_| *moves_cursor && is_worth_a_write);
        let Some(last) = scan.last() else {
            let seen = Seen { cursor: Some(read.cursor), ..Seen::default() };
            return Ok(match *is_closed {
                true => Observation::new(Readiness::Failed, seen).in_state("closed"),
                false => Observation { held_by: sender.clone(), ..Observation::new(Readiness::Pending, seen) },
            });
        };
        if self.is_background {
            let note = Some("there are unread messages: a room wait or recv gives them".into());
            return Ok(Observation::ready_if(true, Seen { note, ..Seen::default() }).in_state(AVAILABLE));
        }
        let seen = Seen {
            result: Some(json!(scan.batch.items)),
            room: Some(Box::new(Observed::Events { events: scan.batch.items.clone(), has_more: scan.batch.has_more })),
            cursor: Some(last),
            note: scan.batch.has_more.then(|| "there are more".into()),
            ..Seen::default()
        };
        // A reader with a stored cursor goes on from that.
        let next = Checkpoint::of(&self.spec.after.map(|_| last))?;
        Ok(Observation { is_event: true, ..Observation::ready_if(true, seen).in_state("received").then(next) })
    }
}

impl Source for MessageSource {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        self.pending_marks = None;
        self.read(look)
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        Checkpoint::of(&self.spec.after)
    }

    fn offer(&mut self) -> Option<&mut dyn Offer> {
        Some(self)
    }
}

impl Offer for MessageSource {
    fn recipient(&self) -> &str {
        &self.who.id
    }

    fn is_at_stake(&self) -> bool {
        self.pending_marks.is_some() && self.reader.as_ref().is_some_and(|reader| reader.scan.last().is_some())
    }

    fn settle(&mut self, store: &Store, delivery: Delivery) -> Result<()> {
        // Some hosts never say whether a reply arrived. Counting that as lost would give their agents each message twice.
        match self.pending_marks.take() {
            Some(marks) if delivery != Delivery::Lost => {
                RoomLog::new(store, &self.place.key).mark(&self.who.id, &marks)
            }
            _ => Ok(()),
        }
    }
}
