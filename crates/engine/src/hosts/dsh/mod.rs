//! DeepSeek Harness. Its hook bridges carry no report or outcome, so a plugin of ours reports instead.

use waitfold_core::scope::Caller;

use super::{Heard, Host, Payload, bridge, session_caller};
use crate::Env;

pub struct Dsh;

impl Host for Dsh {
    fn name(&self) -> &'static str {
        "dsh"
    }

    fn hear(&self, payload: &Payload<'_>) -> Option<Heard> {
        bridge::hear(payload)
    }

    fn caller_in_env(&self, env: &Env) -> Option<Caller> {
        env.var("DSH_SESSION_ID").map(|session| session_caller(self, session))
    }

    fn offers_wait_for_agent(&self) -> bool {
        true
    }

    fn repeats_reports(&self) -> bool {
        true
    }
}
