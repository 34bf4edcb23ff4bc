//! JSON-RPC batches, which the protocol of 2025-03-26 has. rmcp takes one message at a time, so the replies to a batch
//! are gathered here.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rmcp::model::RequestId;
use serde_json::Value;
use waitfold_sys::lock;

#[derive(Default)]
pub struct Batch(Mutex<Vec<Value>>);

impl Batch {
    pub fn add(&self, reply: Value) {
        lock(&self.0).push(reply);
    }

    /// Gives up one share in the batch. The holder of the last gets the replies to send, if there are any.
    pub fn leave(self: Arc<Self>) -> Option<Vec<Value>> {
        let replies = std::mem::take(&mut *lock(&Arc::into_inner(self)?.0));
        (!replies.is_empty()).then_some(replies)
    }
}

/// The requests that came in a batch and have no reply yet. Each holds a share in its batch.
#[derive(Clone, Default)]
pub struct Batches(Arc<Mutex<HashMap<RequestId, Arc<Batch>>>>);

impl Batches {
    /// Returns false if a request with this id is still open.
    pub fn expect(&self, id: &RequestId, batch: &Arc<Batch>) -> bool {
        let mut open = lock(&self.0);
        !open.contains_key(id) && open.insert(id.clone(), batch.clone()).is_none()
    }

    pub fn take(&self, id: &RequestId) -> Option<Arc<Batch>> {
        lock(&self.0).remove(id)
    }
}
