//! A wait inside a tool call: on a thread of its own, with progress, until it ends or the client loses interest.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rmcp::model::ProgressNotificationParam;
use tokio::sync::{oneshot, watch};
use waitfold_core::Result;
use waitfold_core::error::Context;
use waitfold_core::outcome::{Outcome, Progress, Status};
use waitfold_core::request::Request;
use waitfold_core::wait::Verdict;
use waitfold_engine::gate;
use waitfold_engine::wait::{Call, Inbox, Waiter};

use super::tool::ToolCall;

/// Some clients give up on a silent call within seconds. The model never sees these.
const HEARTBEAT: Duration = Duration::from_secs(2);

/// Ends the wait however the handler does.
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

pub async fn wait(call: &ToolCall, request: Request) -> Result<Outcome> {
    let (server, caller, stopper) = (call.server.clone(), call.caller.clone(), Stopper(Arc::default()));
    let (inbox, (progress, latest), (done, mut outcome)) =
        (stopper.0.clone(), watch::channel(Progress::default()), oneshot::channel());
    tokio::task::spawn_blocking(move || {
        let call = gate::policy(&server.engine, &server.places).map(|policy| Call {
            caller,
            policy,
            blocks_caller: true,
            inbox,
        });
        match call.and_then(|call| Waiter::new(&server.engine, request, call)) {
            Ok(mut waiter) => {
                done.send(Ok(waiter.run(&mut |_, wait| _ = progress.send_replace(wait.progress())))).is_ok()
            }
            Err(error) => done.send(Err(error)).is_ok(),
        }
    });

    let (token, began, mut closing) =
        (call.context.meta.get_progress_token(), Instant::now(), call.server.closing.subscribe());
    let heartbeats = async {
        let Some(token) = token else { return std::future::pending().await };
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            let Progress { ready, required, .. } = *latest.borrow();
            // The number must grow with each message, which the count of ready conditions does not.
            let beat = ProgressNotificationParam::new(token.clone(), began.elapsed().as_secs() as f64);
            let _ = call.context.peer.notify_progress(beat.with_message(format!("{ready} of {required} ready"))).await;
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
