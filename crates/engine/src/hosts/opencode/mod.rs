//! opencode. It has no hooks, so a plugin of ours reports instead.

use super::{Heard, Host, Payload, bridge};

pub struct Opencode;

impl Host for Opencode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn hear(&self, payload: &Payload<'_>) -> Option<Heard> {
        bridge::hear(payload)
    }

    fn offers_wait_for_agent(&self) -> bool {
        true
    }

    fn repeats_reports(&self) -> bool {
        true
    }
}
