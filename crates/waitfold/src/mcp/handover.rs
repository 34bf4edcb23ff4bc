//! Finds out whether a reply reaches the client. A host may drop a call without cancelling it, and never acknowledges a
//! reply.
//!
//! So a reply that hands something over, such as a room's turn, is held back, and the client is asked to repeat its
//! call. A host does that by itself, with no request to the model, and only for a call that it has not dropped.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{CallToolResponse, InputRequiredResult, RequestId};
use rmcp::service::RequestContext;
use tokio::sync::oneshot;
use waitfold_sys::{lock, random_id};
use waitfold_wait::source::Delivery;

use super::tool;

/// Hosts repeat a call within a quarter of a second. A repeat later than this finds no held reply, and runs anew.
const COLLECTED_WITHIN: Duration = Duration::from_secs(3);

/// Tells the wait what became of its reply. Dropping it means that the reply was lost.
type Report = oneshot::Sender<Delivery>;

/// Set by a call's wait if its result hands over a turn or a message. The flag says whether the call has blocked.
#[derive(Default)]
pub struct Handover(Mutex<Option<(Report, bool)>>);

impl Handover {
    /// Returns a receiver for what becomes of the reply. A call that has not blocked is too recent to have been
    /// dropped.
    pub fn begin(&self, has_blocked: bool) -> oneshot::Receiver<Delivery> {
        let (report, delivery) = oneshot::channel();
        *lock(&self.0) = Some((report, has_blocked));
        delivery
    }
}

/// The replies on their way to stdout, by request, each with the delivery to report once it is written.
#[derive(Clone, Default)]
pub struct Unsent(Arc<Mutex<HashMap<RequestId, (Report, Delivery)>>>);

impl Unsent {
    fn add(&self, report: Report, delivery: Delivery, context: &RequestContext<RoleServer>) {
        let id = context.id.clone();
        lock(&self.0).insert(id.clone(), (report, delivery));
        let unsent = self.clone();
        let call_is_over = context.ct.clone().cancelled_owned();
        // rmcp never writes the reply to a call that the client has cancelled.
        tokio::spawn(async move {
            call_is_over.await;
            unsent.report(&id, false);
        });
    }

    pub fn report(&self, id: &RequestId, is_written: bool) {
        if let Some((report, delivery)) = lock(&self.0).remove(id) {
            // The wait has gone only if it panicked.
            let _ = report.send(if is_written { delivery } else { Delivery::Lost });
        }
    }
}

#[derive(Clone, Default)]
pub struct Held {
    /// The replies that are held back, by the key that the repeated call will come with.
    replies: Arc<Mutex<HashMap<String, (CallToolResponse, Report)>>>,
    pub unsent: Unsent,
}

impl Held {
    /// The response to send: `reply` itself, or a request to repeat the call while `reply` is held.
    pub fn hand_over(
        &self,
        reply: CallToolResponse,
        handover: &Handover,
        context: &RequestContext<RoleServer>,
    ) -> CallToolResponse {
        let Some((report, has_blocked)) = lock(&handover.0).take() else { return reply };
        let is_refusal = matches!(&reply, CallToolResponse::Complete(result) if result.is_error == Some(true));
        let delivery = match () {
            () if is_refusal || context.ct.is_cancelled() => Delivery::Lost,
            () if !has_blocked => Delivery::Received,
            () if !tool::has_rounds(context) => Delivery::Unknown,
            () => return self.hold(reply, report),
        };
        self.unsent.add(report, delivery, context);
        reply
    }

    fn hold(&self, reply: CallToolResponse, report: Report) -> CallToolResponse {
        let key = random_id(24);
        lock(&self.replies).insert(key.clone(), (reply, report));
        let held = self.clone();
        let expired = key.clone();
        tokio::spawn(async move {
            tokio::time::sleep(COLLECTED_WITHIN).await;
            lock(&held.replies).remove(&expired);
        });
        CallToolResponse::InputRequired(InputRequiredResult::from_request_state(key))
    }

    pub fn collect(&self, key: &str, context: &RequestContext<RoleServer>) -> Option<CallToolResponse> {
        let (reply, report) = lock(&self.replies).remove(key)?;
        self.unsent.add(report, (!context.ct.is_cancelled()).into(), context);
        Some(reply)
    }

    /// Reports every outstanding reply as lost, because the client has gone.
    pub fn give_up(&self) {
        lock(&self.replies).clear();
        lock(&self.unsent.0).clear();
    }
}
