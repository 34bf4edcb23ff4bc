//! Ranges of messages, from a server that gives one at a time and only forwards. A consumer would be quicker, but
//! making one is a write to the cluster, and it may be served by a follower that lags.

use std::sync::Arc;

use futures_util::future::try_join_all;
use waitfold_core::{Cursor, Result};

use super::stream::Stream;
use super::wire::Stored;
use crate::log::END;

/// How many requests are under way at once.
pub const MAX_IN_FLIGHT: usize = 32;
/// A window is read in up to this many slices at once.
const MAX_SLICES: u64 = 16;
/// Each slice costs one request that finds nothing in it, so it should hold at least this many messages.
const LEAST_PER_SLICE: u64 = 4;
/// A window is at most this many times as wide, for each message wanted, as the one before.
const GROWTH: u64 = 8;

/// The first `limit` messages strictly between the two cursors.
pub async fn forward(
    stream: &Arc<Stream>,
    subjects: &str,
    (mut after, before): (Cursor, Cursor),
    limit: usize,
) -> Result<Vec<Stored>> {
    let (mut found, mut in_flight) = (Vec::new(), 1);
    while found.len() < limit && after.saturating_add(1) < before {
        let starts = (after..before - 1).take(in_flight.min(limit - found.len()));
        let known = found.len();
        let dense_until = after.saturating_add(2 * in_flight as Cursor);
        for message in try_join_all(starts.map(|start| stream.next(subjects, start))).await? {
            let Some(message) = message.filter(|message| message.seq < before) else { return Ok(found) };
            if message.seq > after {
                after = message.seq;
                found.push(message);
            }
        }
        // Parallel requests help only where matching messages are dense. Elsewhere they all return the same message.
        in_flight = if after <= dense_until { (2 * (found.len() - known)).clamp(1, MAX_IN_FLIGHT) } else { 1 };
    }
    Ok(found)
}

/// A stretch of the stream that a backward scan has yet to pass.
enum Stretch {
    Read(Stored),
    /// Strictly between the cursors. It is crowded if a read of it found more messages than expected.
    Unread {
        after: Cursor,
        before: Cursor,
        is_crowded: bool,
    },
}

/// Where a backward scan from `before` begins, oldest first.
async fn bounds(stream: &Arc<Stream>, subjects: &str, before: Cursor, limit: usize) -> Result<Vec<Stretch>> {
    let unread = |after, before| Stretch::Unread { after, before, is_crowded: false };
    // To find the first or last match of a wildcard, nats-server 2.9 may go through the whole stream.
    let is_wildcard = subjects.ends_with('>');
    if is_wildcard && before < END {
        return Ok(vec![unread(0, before)]);
    }
    let Some(last) = stream.last(subjects).await? else { return Ok(Vec::new()) };
    let top = before.min(last.seq);
    let last = (last.seq < before).then_some(Stretch::Read(last));
    let floor = if is_wildcard || (last.is_some() && limit == 1) {
        0
    } else {
        stream.next(subjects, 0).await?.map_or(top, |first| first.seq - 1)
    };
    Ok([unread(floor, top)].into_iter().chain(last).collect())
}

/// The last `limit` messages before the cursor, newest first. It reads windows from the newest down, each as wide as
/// the spacing of the messages in the last one suggests.
pub async fn backward(stream: &Arc<Stream>, subjects: &str, before: Cursor, limit: usize) -> Result<Vec<Stored>> {
    let mut stretches = bounds(stream, subjects, before, limit).await?;
    let mut found = Vec::new();
    let mut spacing: Cursor = 1;
    let mut is_spacing_known = false;
    while found.len() < limit {
        let (after, before, is_crowded) = match stretches.pop() {
            None => break,
            Some(Stretch::Read(message)) => {
                found.push(message);
                continue;
            }
            Some(Stretch::Unread { after, before, .. }) if after + 1 >= before => continue,
            Some(Stretch::Unread { after, before, is_crowded }) => (after, before, is_crowded),
        };
        let wanted = (limit - found.len()) as u64;
        let room = before - after - 1;
        let likely_width = room.min(wanted.saturating_mul(spacing));
        // A crowd may end anywhere in its stretch, and halving finds that place in few reads.
        let is_halving = is_crowded && room / 2 > likely_width;
        let width = if is_halving { room / 2 } else { likely_width };
        let slices =
            if is_spacing_known && !is_halving { (width / spacing / LEAST_PER_SLICE).clamp(1, MAX_SLICES) } else { 1 };
        let most = if is_halving {
            LEAST_PER_SLICE
        } else {
            (wanted / slices).saturating_add(LEAST_PER_SLICE).saturating_mul(2)
        };
        let most = usize::try_from(most).unwrap_or(usize::MAX);
        let bottom = before - 1 - width;
        let edge = |slice| if slice == slices { before - 1 } else { bottom + width / slices * slice };
        let ranges: Vec<_> = (0..slices).map(|slice| (edge(slice), edge(slice + 1) + 1)).collect();
        let pages = try_join_all(ranges.iter().map(|range| forward(stream, subjects, *range, most))).await?;

        stretches.push(Stretch::Unread { after, before: bottom + 1, is_crowded });
        let count = pages.iter().map(Vec::len).sum::<usize>() as u64;
        let mut covered = 0;
        for ((after, before), page) in ranges.into_iter().zip(pages) {
            let read_through = page.get(most - 1).map_or(before - 1, |last| last.seq);
            covered += read_through - after;
            stretches.extend(page.into_iter().map(Stretch::Read));
            stretches.push(Stretch::Unread { after: read_through, before, is_crowded: true });
        }
        is_spacing_known = count > 0;
        if !is_halving {
            let widest = spacing.saturating_mul(GROWTH);
            spacing = if is_spacing_known { covered.div_ceil(count).min(widest) } else { widest };
        }
    }
    Ok(found)
}
