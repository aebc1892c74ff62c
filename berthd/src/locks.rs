//! Taking a lock that a panicking thread held.
//!
//! The daemon survives a panic in one request. That leaves nothing half done under its locks,
//! because each holds a finished value, so the next request may go on with it.

use std::sync::{LockResult, Mutex, MutexGuard, PoisonError};

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    unpoisoned(mutex.lock())
}

pub fn unpoisoned<T>(result: LockResult<T>) -> T {
    result.unwrap_or_else(PoisonError::into_inner)
}
