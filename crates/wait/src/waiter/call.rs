//! The circumstances of one call to wait.

use std::sync::Arc;
use std::time::Instant;

use waitfold_core::policy::Policy;
use waitfold_core::scope::Caller;

use crate::reactor::Inbox;
use crate::source::Features;

pub struct Call {
    pub features: &'static Features,
    pub caller: Caller,
    pub policy: Policy,
    /// The caller stands still until this call returns, so it can deadlock.
    pub holds_up_caller: bool,
    /// The host shows the agent nothing else until this call returns, so a message to the agent ends it. That is not
    /// so for a command, which the host leaves running in the background.
    pub is_tool_call: bool,
    /// It is recorded in the log, where it can be listed, cancelled and resumed.
    pub is_stored: bool,
    /// When to return `pending`, because the host would soon cut the call.
    pub return_by: Option<Instant>,
    /// Where the call can be ended from another thread.
    pub inbox: Arc<Inbox>,
}

impl Call {
    /// A command's call, which already has its caller's rights.
    pub fn open(features: &'static Features, caller: Caller) -> Self {
        Self {
            features,
            caller,
            policy: Policy::Open,
            holds_up_caller: true,
            is_tool_call: false,
            is_stored: true,
            return_by: None,
            inbox: Arc::default(),
        }
    }

    /// A wait that knows no caller, and leaves no trace.
    pub fn unrecorded(features: &'static Features) -> Self {
        Self { holds_up_caller: false, is_stored: false, ..Self::open(features, Caller::default()) }
    }
}
