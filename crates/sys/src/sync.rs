//! Locks between threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Our locks guard plain collections, which a panic elsewhere leaves usable.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
