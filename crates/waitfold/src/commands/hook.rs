//! `waitfold hook HOST`. It never fails its host, and never blocks it with exit code 2.

use std::ffi::OsString;
use std::io::Read;
use std::path::PathBuf;

use jiff::Timestamp;
use waitfold_core::error::Context as _;
use waitfold_core::{Result, limits, salvage};
use waitfold_engine::agents::aftermath::Aftermath;
use waitfold_engine::agents::hook;
use waitfold_engine::{Engine, Env, hosts};

use super::Context;
use crate::output::{self, exit};

/// From a hook that runs in the background, this code blocks nothing: it is the host's way to be woken.
const WAKE: u8 = 2;

pub struct Invocation {
    pub db: Option<PathBuf>,
    pub host: String,
    pub rewakes: bool,
}

impl Invocation {
    /// Arguments that we do not know are ignored: a newer release may have written the host's config.
    pub fn find(arguments: &[OsString]) -> Option<Self> {
        let (mut db, mut words) = (None, Vec::new());
        let rewakes = arguments.iter().any(|argument| argument == hosts::REWAKE_FLAG);
        let mut arguments = arguments.iter().skip(1);
        while let Some(argument) = arguments.next() {
            match argument.to_str().unwrap_or_default() {
                "-h" | "--help" => return None,
                "--db" => db = arguments.next().map(PathBuf::from),
                "--provider" => drop(arguments.next()),
                flag if flag.starts_with('-') => db = flag.strip_prefix("--db=").map(PathBuf::from).or(db),
                word if words.is_empty() && word != "hook" => return None,
                word => words.push(word),
            }
        }
        (!words.is_empty()).then(|| Self { db, rewakes, host: words.get(1).copied().unwrap_or_default().into() })
    }

    pub fn run(self, env: Env) -> u8 {
        let at = Timestamp::now();
        let host = match hosts::find(&self.host) {
            Ok(host) => host,
            Err(error) => {
                output::warn(error);
                return exit::FAILED;
            }
        };
        let mut bytes = Vec::new();
        let _ = std::io::stdin().take(limits::HOOK_PAYLOAD_BYTES as u64 + 1).read_to_end(&mut bytes);
        if let Err(error) = limits::check_size("the hook's payload", bytes.len(), limits::HOOK_PAYLOAD_BYTES) {
            output::warn(error);
        }
        // Ids come before messages, so even a payload that is cut off or broken still tells who stopped.
        let payload = salvage::fields(&bytes).into();
        let engine = Engine::new(env, self.db.as_deref());
        if self.rewakes {
            let Ok(Some(message)) = hook::await_wake(&engine.into(), host, &payload) else { return exit::OK };
            output::print_aside(&message);
            return WAKE;
        }
        let (reply, recorded) = hook::run(&engine, host, &payload, at);
        output::print(&reply.to_string());
        recorded.unwrap_or_else(output::warn);
        exit::OK
    }
}

#[derive(clap::Args)]
pub struct AftermathArgs {
    /// As JSON
    order: String,
}

pub fn see_out(args: &AftermathArgs, context: &Context) -> Result<u8> {
    let aftermath: Aftermath = serde_json::from_str(&args.order).context(|| "only a hook runs this")?;
    aftermath.see_out(&context.engine).map(|()| exit::OK)
}
