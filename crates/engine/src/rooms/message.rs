//! Watches for a room's messages. They count as read only once the caller has them.

use waitfold_core::Result;
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::message::Message;
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::outcome::AVAILABLE;
use waitfold_core::rooms::{EventType, Identity, Marks, Selection};
use waitfold_store::store::Store;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::{Delivery, Observer, Offer, Source, Start};

use crate::rooms::history::{Batch, EVENTS_AT_ONCE, RESULT_BYTES};
use crate::rooms::{self, Ledger, Place, Visit};

/// A quiet reader's cursor is moved once it has passed over this many entries, so that no wait rereads a long history.
const SKIPS_WORTH_A_WRITE: usize = 128;

struct Reader {
    selection: Selection,
    /// What counts as read already.
    read: Marks,
    /// The batch follows on what the member has read, so delivering it leaves no gap.
    moves_cursor: bool,
    batch: Batch,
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
    /// What the last observation tells the member.
    telling: Option<Marks>,
}

pub fn start(spec: &mut Message, start: &Start<'_>) -> Result<Observer> {
    let visit = Visit::new(start.app, start.caller, spec.agent.as_deref(), spec.room.as_deref())?;
    spec.agent = Some(visit.who.id.clone());
    let after = start.checkpoint()?.or(spec.after);
    let (spec, place, is_background) = (Message { after, ..spec.clone() }, visit.place()?.clone(), start.is_background);
    Ok(Observer::Local(Box::new(MessageSource {
        spec,
        place,
        who: visit.who,
        is_background,
        reader: None,
        telling: None,
    })))
}

impl MessageSource {
    fn begin(&self, ledger: Ledger<'_>) -> Result<Reader> {
        // Nobody can write to one who is not a member.
        let changed = ledger.change(|room, world| match !self.spec.peek && !room.is_closed() {
            true => ledger.admit(room, &self.place, &self.who, world).map(|()| None),
            false => Ok(None),
        });
        let room = changed?.room;
        let selection = self.spec.selection(&room, &self.who.id, rooms::world(ledger.store))?;
        let stored = ledger.marks(&room, &self.who.id)?;
        let is_stored = selection.marks(0).is_some();
        let read = match self.spec.after {
            Some(cursor) => Marks { cursor, ..Marks::default() },
            None if is_stored => stored.clone(),
            None => Marks { cursor: ledger.store.log()?.head()?, ..Marks::default() },
        };
        let moves_cursor = is_stored && !self.spec.peek && read.cursor <= stored.cursor;
        let sender = selection.from.as_ref().and_then(|sender| room.member(sender)?.participant.clone());
        Ok(Reader {
            selection,
            moves_cursor,
            batch: Batch::after(read.cursor),
            read,
            sender,
            is_closed: room.is_closed(),
        })
    }

    fn read(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        let ledger = Ledger::new(&look.app.store, &self.place.key);
        look.log(&ledger.history())?;
        let reader = match self.reader.take() {
            Some(reader) => reader,
            None => self.begin(ledger)?,
        };
        if reader.selection.marks(0).is_none() {
            // No cursor is stored for this reader, so only the checkpoint can keep its place.
            self.spec.after = Some(reader.read.cursor);
        }
        let Reader { selection, read, moves_cursor, batch, sender, is_closed } = self.reader.insert(reader);
        batch.fill(ledger, (EVENTS_AT_ONCE, RESULT_BYTES), |cursor, event| {
            *is_closed |= event.event_type == EventType::Close;
            selection.accepts(event) && !read.has_read(cursor, event)
        })?;
        // It may have been opened again.
        *is_closed = *is_closed && ledger.load()?.is_some_and(|room| room.is_closed());
        let is_worth_a_write = batch.last().is_some() || batch.skipped >= SKIPS_WORTH_A_WRITE;
        self.telling = selection.marks(batch.searched).filter(|_| *moves_cursor && is_worth_a_write);
        let Some(last) = batch.last() else {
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
            result: Some(batch.events.clone().into()),
            cursor: Some(last),
            note: batch.has_more.then(|| "there are more".into()),
            ..Seen::default()
        };
        // A reader with a stored cursor goes on from that.
        let next = Checkpoint::of(&self.spec.after.map(|_| last))?;
        Ok(Observation { is_event: true, ..Observation::ready_if(true, seen).in_state("received").then(next) })
    }
}

impl Source for MessageSource {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        self.telling = None;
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
        self.telling.is_some() && self.reader.as_ref().is_some_and(|reader| reader.batch.last().is_some())
    }

    fn settle(&mut self, store: &Store, delivery: Delivery) -> Result<()> {
        // Some hosts never say whether a reply arrived. Counting that as lost would give their agents each message twice.
        let telling = self.telling.take().filter(|_| delivery != Delivery::Lost);
        telling.map_or(Ok(()), |marks| Ledger::new(store, &self.place.key).mark(&self.who.id, &marks))
    }
}
