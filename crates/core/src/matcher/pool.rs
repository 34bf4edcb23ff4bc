//! Bounds the memory of one request's regexes. A regex is compiled when a search needs it, and is dropped again, with
//! its search cache, when the pool is full.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::expression::Searcher;
use crate::error::ensure;
use crate::{Result, limits};

const MIB: usize = 1 << 20;
/// The estimated compiled size of one regex.
const LARGEST_REGEX: usize = 24 * MIB;
/// The estimated compiled size of all regexes. They are never all in memory, so this bounds the time to compile them.
const LARGEST_TOTAL: usize = 2048 * MIB;
/// What may stay in memory between searches, not counting the allocator's slack.
const CAPACITY: usize = 128 * MIB;

pub struct Pool {
    capacity: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    next_id: usize,
    estimated_total: usize,
    /// The searchers that are not in use, by id, and the sum of their memory.
    idle: BTreeMap<usize, Box<Searcher>>,
    idle_bytes: usize,
}

impl Pool {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { capacity, state: Mutex::default() }
    }

    /// Gives a regex of this size its id, or refuses it.
    pub fn admit(&self, estimated_size: usize) -> Result<usize> {
        limits::check_size("the compiled expression", estimated_size, LARGEST_REGEX)?;
        let mut state = self.lock();
        ensure(
            state.estimated_total + estimated_size <= LARGEST_TOTAL,
            "",
            r"the regexes of this request are too large in total: use fewer, use text, or write [a-z] in place of \w",
        )?;
        state.estimated_total += estimated_size;
        state.next_id += 1;
        Ok(state.next_id)
    }

    /// Removes the searcher of a regex, so that no lock is held during a search.
    pub fn take(&self, id: usize) -> Option<Box<Searcher>> {
        let mut state = self.lock();
        let searcher = state.idle.remove(&id)?;
        state.idle_bytes -= searcher.memory_usage();
        Some(searcher)
    }

    pub fn put(&self, id: usize, searcher: Box<Searcher>) {
        let bytes = searcher.memory_usage();
        let mut state = self.lock();
        if state.idle_bytes + bytes > self.capacity {
            // Regexes search in turn, so dropping the least recently used would always drop the next one needed.
            // Freeing a quarter leaves room for both regexes of a condition to get through a long log.
            while state.idle_bytes + bytes > self.capacity / 4 * 3
                && let Some((_, dropped)) = state.idle.pop_last()
            {
                state.idle_bytes -= dropped.memory_usage();
            }
        }
        state.idle_bytes += bytes;
        if let Some(duplicate) = state.idle.insert(id, searcher) {
            state.idle_bytes -= duplicate.memory_usage();
        }
    }

    #[cfg(test)]
    pub fn memory_usage(&self) -> usize {
        self.lock().idle.values().map(|searcher| searcher.memory_usage()).sum()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for Pool {
    fn default() -> Self {
        Self::with_capacity(CAPACITY)
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Pool").finish_non_exhaustive()
    }
}
