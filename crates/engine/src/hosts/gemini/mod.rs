//! Gemini CLI. Its subagents block their parent, so there is no child to wait for and no hook to install.

mod setup;

use super::Host;
use crate::setup::Setup;

pub struct Gemini;

impl Host for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn setup(&self) -> Option<&'static dyn Setup> {
        Some(&Self)
    }

    fn hook_advice(&self) -> &'static str {
        "it reports no subagents, so have workers send a signal"
    }
}
