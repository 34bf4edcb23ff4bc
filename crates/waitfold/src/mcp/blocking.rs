//! A wait inside a tool call: on a thread of its own, with progress, until it ends or the client loses interest.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rmcp::model::ProgressNotificationParam;
use tokio::sync::{oneshot, watch};
use waitfold_core::Result;
use waitfold_core::error::Context;
use waitfold_core::outcome::{Outcome, Progress, Status};
use waitfold_core::request::Request;
use waitfold_core::wait::Verdict;
use waitfold_sys::trace::Trace;
use waitfold_wait::reactor::Inbox;
use waitfold_wait::source::Delivery;
use waitfold_wait::waiter::{Call, Update, Waiter};

use super::handover::Handover;
use super::tool::ToolCall;

/// Some clients give up on a silent call within seconds. The model never sees these.
const HEARTBEAT: Duration = Duration::from_secs(2);

/// Cancels the wait when dropped, however the call's handler ends.
struct Stopper(Arc<Inbox>);

impl Stopper {
    fn stop(&self) {
        self.0.stop(Verdict::new(Status::Cancelled, "the client cancelled the call"));
    }
}

impl Drop for Stopper {
    fn drop(&mut self) {
        self.stop();
    }
}

/// When a call that started at `began` must return, if the host cuts it off at `limit`. The margin covers storing the
/// continuation.
fn return_by(began: Instant, limit: Duration) -> Instant {
    began + limit - (limit / 10).clamp(Duration::from_millis(800), Duration::from_secs(10)).min(limit / 2)
}

impl ToolCall {
    pub fn return_by(&self) -> Option<Instant> {
        self.server.call_limit.map(|limit| return_by(self.began, limit.duration()))
    }

    /// What a wait needs to know about this tool call.
    pub fn wait_call(&self) -> Result<Call> {
        Ok(Call {
            policy: self.policy()?,
            return_by: self.return_by(),
            is_tool_call: true,
            ..Call::open(&waitfold_squad::FEATURES, self.caller.clone())
        })
    }
}

/// Passes the result to the call's handler with `send`. If the result hands over a turn or a message, this blocks until
/// it is known whether the reply arrived.
pub fn deliver(waiter: &mut Waiter, handover: &Weak<Handover>, has_blocked: bool, send: impl FnOnce() -> bool) {
    let delivery = handover.upgrade().filter(|_| waiter.is_handing_over()).map(|handover| handover.begin(has_blocked));
    waiter.deliver(|| match (send(), delivery) {
        (true, Some(delivery)) => delivery.blocking_recv().unwrap_or(Delivery::Lost),
        (is_sent, _) => is_sent.into(),
    });
}

pub async fn wait(call: &ToolCall, request: Request) -> Result<Outcome> {
    let app = call.server.app.clone();
    let wait_call = call.wait_call()?;
    let stopper = Stopper(wait_call.inbox.clone());
    let ((progress, latest), (done, mut outcome)) = (watch::channel(Progress::default()), oneshot::channel());
    let cancellation = call.context.ct.clone();
    let handover = Arc::downgrade(&call.handover);
    tokio::task::spawn_blocking(move || match Waiter::new(&app, request, wait_call) {
        Ok(mut waiter) => {
            let mut has_blocked = false;
            let outcome = waiter.run(&mut |update, wait| {
                has_blocked |= update == Update::Blocked;
                progress.send_replace(wait.progress());
            });
            deliver(&mut waiter, &handover, has_blocked, || {
                !cancellation.is_cancelled() & done.send(Ok(outcome)).is_ok()
            });
        }
        Err(error) => _ = done.send(Err(error)),
    });

    let mut closing = call.server.closing.subscribe();
    let heartbeats = async {
        let Some(token) = call.context.meta.get_progress_token() else { return std::future::pending().await };
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            let Progress { ready, required, .. } = *latest.borrow();
            // The number must grow with each message, which the count of ready conditions does not.
            let beat = ProgressNotificationParam::new(token.clone(), call.began.elapsed().as_secs() as f64);
            let sent =
                call.context.peer.notify_progress(beat.with_message(format!("{ready} of {required} ready"))).await;
            sent.or_trace("report progress");
        }
    };
    tokio::select! {
        biased;
        outcome = &mut outcome => return outcome.context(|| "the wait was lost")?,
        () = call.context.ct.cancelled() => {}
        _ = closing.wait_for(|is_closing| *is_closing) => {}
        () = heartbeats => {}
    }
    stopper.stop();
    outcome.await.context(|| "the wait was lost")?
}
