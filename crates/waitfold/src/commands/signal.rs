//! `waitfold signal`.

use serde_json::json;
use waitfold_core::{Result, decode};
use waitfold_engine::signals;

use super::Context;
use crate::output::exit;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  waitfold signal review --state blocked --data '{\"why\": \"no API key\"}'")]
pub struct Args {
    /// The name that waiters know it by
    key: String,
    /// Any word. failed, error and blocked fail a wait for the key [default: ready]
    #[arg(long)]
    state: Option<String>,
    /// A JSON object of up to 64 KiB, which waiters get as the result
    #[arg(long, value_name = "JSON")]
    data: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<u8> {
    let data = args.data.map(|json| decode::parse_request("it", json.as_bytes()).and_then(decode::from_value));
    let data = data.transpose().map_err(|error| error.within("--data"))?;
    let seq = signals::send(&context.app, &context.caller(), args.key, args.state, data.unwrap_or_default())?;
    context.output.show(&json!({"seq": seq}), |_| format!("sent, at cursor {seq}"));
    Ok(exit::OK)
}
