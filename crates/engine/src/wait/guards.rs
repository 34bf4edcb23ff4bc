//! Ways in which a wait can end that its request does not name. They are no part of a continuation.

use waitfold_core::Result;
use waitfold_core::agents::Session;
use waitfold_core::outcome::Status;
use waitfold_core::scope::Caller;
use waitfold_core::wait::{Verdict, Wait};

use crate::agents::SessionKey;
use crate::watch::Look;

pub trait Guard: Send {
    /// An error is ignored: a wait on a file must not fail for want of a store.
    fn look(&mut self, look: &mut Look<'_>, wait: &Wait) -> Result<Option<Verdict>>;
}

/// A person types while the main agent is blocked in this call.
pub struct Typing(SessionKey);

impl Typing {
    pub fn for_caller(caller: &Caller) -> Option<Self> {
        caller.is_main.then_some(Self(SessionKey::new(caller.provider.as_ref()?, caller.session.as_ref()?)))
    }
}

impl Guard for Typing {
    fn look(&mut self, look: &mut Look<'_>, _: &Wait) -> Result<Option<Verdict>> {
        let subject = self.0.own();
        let session = look.log(&subject)?.last(&subject)?.and_then(|event| event.decode::<Session>());
        let has_typed = session.and_then(|session| session.typed_at).is_some_and(|at| at > look.began);
        Ok(has_typed.then(|| Verdict::new(Status::Interrupted, "the user sent a message")))
    }
}
