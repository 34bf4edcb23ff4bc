//! Turns a panic into an error, so that a bug in one piece of work does not end the others in the process.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Poll;

use waitfold_core::{Error, Result};

/// What `work` shares with others stays usable: see [`crate::lock`].
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Error::new(format_args!("this is a bug in waitfold: {message}"))
    })
}

pub async fn catch_async<T>(work: impl Future<Output = T>) -> Result<T> {
    let mut work = std::pin::pin!(work);
    std::future::poll_fn(|context| match catch(|| work.as_mut().poll(context)) {
        Ok(polled) => polled.map(Ok),
        Err(error) => Poll::Ready(Err(error)),
    })
    .await
}
