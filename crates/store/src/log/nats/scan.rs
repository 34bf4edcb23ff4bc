//! Ranges of messages, from a server that gives one at a time and only forwards. A consumer would be quicker, but
//! making one is a write to the cluster, and it may be served by a follower that lags.

use std::sync::Arc;

use futures_util::future::try_join_all;
use waitfold_core::{Cursor, Result};

use super::stream::Stream;
use super::wire::Stored;

/// How many requests are under way at once.
pub const MAX_IN_FLIGHT: usize = 32;

/// The first `limit` messages strictly between the two cursors.
pub async fn forward(
    stream: &Arc<Stream>,
    subjects: &str,
    (mut after, before): (Cursor, Cursor),
    limit: usize,
) -> Result<Vec<Stored>> {
    let (mut found, mut in_flight) = (Vec::new(), 1);
    while found.len() < limit && after.saturating_add(1) < before {
        let (starts, known) = ((after..before - 1).take(in_flight.min(limit - found.len())), found.len());
        for message in try_join_all(starts.map(|start| stream.next(subjects, start))).await? {
            let Some(message) = message.filter(|message| message.seq < before) else { return Ok(found) };
            if message.seq > after {
                after = message.seq;
                found.push(message);
            }
        }
        // Parallel requests help only where matching messages are dense. Elsewhere they all return the same message.
        in_flight = MAX_IN_FLIGHT.min(2 * (found.len() - known)).max(1);
    }
    Ok(found)
}

/// The last `limit` messages before the cursor, newest first.
pub async fn backward(stream: &Arc<Stream>, subjects: &str, before: Cursor, limit: usize) -> Result<Vec<Stored>> {
    let Some(last) = stream.last(subjects).await?.filter(|_| limit > 0) else { return Ok(Vec::new()) };
    let mut top = before.min(last.seq);
    let mut found = Vec::from_iter((last.seq < before).then_some(last));
    if found.len() == limit {
        return Ok(found);
    }
    // All that is wanted lies after `floor` and before `top`.
    let mut floor = stream.next(subjects, 0).await?.map_or(top, |first| first.seq - 1);
    let (mut width, mut is_crowded) = (limit as Cursor, false);
    while found.len() < limit && floor + 1 < top {
        let wanted = limit - found.len();
        let most = wanted.saturating_mul(2);
        if is_crowded {
            width = ((top - floor) / 2).max(wanted as Cursor);
        }
        let bottom = floor.max((top - 1).saturating_sub(width));
        let window = forward(stream, subjects, (bottom, top), most.saturating_add(1)).await?;
        if window.len() > most {
            (floor, is_crowded) = (window[window.len() - wanted].seq - 1, true);
        } else {
            found.extend(window.into_iter().rev().take(wanted));
            (top, width) = (bottom + 1, width.saturating_mul(8));
        }
    }
    Ok(found)
}
