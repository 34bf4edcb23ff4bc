//! `waitfold agents`.

use jiff::Timestamp;
use serde::Serialize;
use waitfold_core::Result;
use waitfold_engine::agents::listing::{self, Listed, Selection};

use super::Context;
use crate::output::{self, exit};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  waitfold agents\n  waitfold agents codex --json")]
pub struct Args {
    /// Only this host's
    host: Option<String>,
    /// Only this session's
    #[arg(long)]
    session: Option<String>,
}

#[derive(Serialize)]
struct Listing {
    agents: Vec<Listed>,
    limit: usize,
}

pub fn run(args: &Args, context: &Context) -> Result<u8> {
    let selection = Selection { provider: context.host_name(args.host.as_deref()), session: args.session.as_deref() };
    let agents = listing::list(&context.app.store, selection)?;
    context.output.show(&Listing { agents, limit: listing::LIMIT }, |listing| describe(&listing.agents));
    Ok(exit::OK)
}

fn describe(agents: &[Listed]) -> String {
    if agents.is_empty() {
        return "no agents".into();
    }
    let now = Timestamp::now().as_second();
    let row = |agent: &Listed| {
        let name = agent.data.aliases.first().unwrap_or(&agent.key).clone();
        let summary = agent.data.summary.as_deref().and_then(|summary| summary.lines().next()).unwrap_or_default();
        [name, agent.provider.clone(), agent.state.name().into(), format!("{}s ago", now - agent.at), summary.into()]
    };
    output::table(
        [["AGENT", "HOST", "STATE", "SEEN", "REPORT"].map(Into::into)].into_iter().chain(agents.iter().map(row)),
    )
}
