//! `waitfold run`.

use std::ffi::OsString;
use std::process::Stdio;

use serde_json::json;
use waitfold_core::error::{Context as _, ensure};
use waitfold_core::{Error, Result, text};
use waitfold_engine::jobs::run::Wrapper;
use waitfold_engine::platform::{process, relay};
use waitfold_engine::programs;

use super::Context;
use crate::output::{self, exit};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  waitfold run --name build -- cargo build &\n  waitfold wait --job build")]
pub struct Args {
    /// What to call the job in this project [default: the program's name]
    #[arg(long)]
    name: Option<String>,
    /// Return at once, and leave it running with no input or output but its log
    #[arg(long)]
    detach: bool,
    /// This is the process that `--detach` leaves behind.
    #[arg(long, hide = true)]
    detached: bool,
    /// A variable that the wrapper needs, and the program must not see.
    #[arg(long, hide = true, value_name = "VAR")]
    withhold: Option<String>,
    /// The program and its arguments. No shell is used
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    argv: Vec<OsString>,
}

pub fn run(args: Args, context: &Context) -> Result<u8> {
    if args.detach {
        return detach(&args, context);
    }
    let words: Vec<String> = args.argv.iter().map(|word| word.to_string_lossy().into()).collect();
    let mut wrapper = Wrapper::new(&context.engine, args.name, &words)?;
    match wrapper.register() {
        Ok(()) if args.detached => {
            output::print(&json!({"id": wrapper.job.id, "name": wrapper.job.name}).to_string());
            relay::close_output().context(|| "cannot detach")?;
        }
        Ok(()) => output::warn(format_args!("job {} ({})", wrapper.job.id, wrapper.job.name)),
        Err(error) if args.detached => return Err(error),
        Err(error) => {
            output::warn(format_args!("running it, but it cannot be waited for until it is recorded: {error}"))
        }
    }
    let mut command = programs::command(&args.argv[0], &context.engine.env);
    command.args(&args.argv[1..]);
    if let Some(variable) = args.withhold {
        command.env_remove(variable);
    }
    Ok(wrapper.run(command).imitate())
}

fn detach(args: &Args, context: &Context) -> Result<u8> {
    let doomed =
        "this sandbox kills what a command leaves behind: drop --detach, and use the host's background terminal";
    ensure(!process::is_in_sandbox(), "--detach", doomed)?;
    let mut wrapper = context.engine.own_command()?;
    wrapper
        .args(["--json", "run", "--detached"])
        .args(args.name.iter().map(|name| format!("--name={name}")))
        .arg("--")
        .args(&args.argv);
    relay::detach(wrapper.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()));
    let said = wrapper.spawn().and_then(|child| child.stdout.map_or(Ok(String::new()), std::io::read_to_string));
    let started: serde_json::Value =
        serde_json::from_str(&said.context(|| "cannot start the job")?).unwrap_or_default();
    let id = started["id"]
        .as_str()
        .ok_or_else(|| Error::new(started["reason"].as_str().unwrap_or("the job did not start")))?;
    context.output.show(&started, |_| text::printable(&format!("job {id} ({})", output::plain(&started["name"]))));
    Ok(exit::OK)
}
