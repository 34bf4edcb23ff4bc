//! Ends a wait when a person types while the main agent is blocked in it.

use waitfold_core::Result;
use waitfold_core::agents::Session;
use waitfold_core::outcome::Status;
use waitfold_core::scope::Caller;
use waitfold_core::wait::Verdict;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::Interrupter;

use super::SessionKey;

struct Typing(SessionKey);

pub fn interrupters(caller: &Caller) -> Vec<Box<dyn Interrupter>> {
    match (&caller.provider, &caller.session) {
        (Some(provider), Some(session)) if caller.is_main => vec![Box::new(Typing(SessionKey::new(provider, session)))],
        _ => Vec::new(),
    }
}

impl Interrupter for Typing {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Option<Verdict>> {
        let subject = self.0.own();
        let session = look.log(&subject)?.get::<Session>(&subject)?;
        let has_typed = session.and_then(|session| session.typed_at).is_some_and(|at| at > look.call_began);
        Ok(has_typed.then(|| Verdict::new(Status::Interrupted, "the user sent a message")))
    }
}
