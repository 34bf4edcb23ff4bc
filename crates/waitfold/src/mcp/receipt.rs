//! Proof that a reply is still wanted. A host may drop a call without cancelling it, and no reply is ever acknowledged.
//!
//! So a reply that hands something over, such as a room's turn, is held back, and the client is asked to make its call
//! again. A host does that by itself, with no request to the model, and only for a call that it has not dropped.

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

/// Hosts take a quarter of a second at most. One that comes later finds nothing held, and its call runs anew.
const COLLECTED_WITHIN: Duration = Duration::from_secs(3);

/// Dropping it says that the reply was lost.
type Report = oneshot::Sender<Delivery>;

/// Raised by a call's wait if its result hands something over.
#[derive(Default)]
pub struct Stake(Mutex<Option<(Report, bool)>>);

impl Stake {
    /// Gives where to learn what became of the reply. A call that has not blocked is too fresh to have been dropped.
    pub fn raise(&self, has_blocked: bool) -> oneshot::Receiver<Delivery> {
        let (report, delivery) = oneshot::channel();
        *lock(&self.0) = Some((report, has_blocked));
        delivery
    }
}

/// The replies on their way to stdout, by request, each with its delivery if it can be written.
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
    /// What to answer the call with.
    pub fn hand_over(
        &self,
        reply: CallToolResponse,
        stake: &Stake,
        context: &RequestContext<RoleServer>,
    ) -> CallToolResponse {
        let Some((report, has_blocked)) = lock(&stake.0).take() else { return reply };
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
        let (held, expired) = (self.clone(), key.clone());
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

    /// The client has gone.
    pub fn give_up(&self) {
        lock(&self.replies).clear();
        lock(&self.unsent.0).clear();
    }
}
