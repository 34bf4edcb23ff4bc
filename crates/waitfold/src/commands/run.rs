//! `waitfold run`.

use std::ffi::OsString;

use serde_json::json;
use waitfold_core::error::{Context as _, ensure};
use waitfold_core::{Result, text};
use waitfold_engine::jobs::run::{Started, Wrapper};
use waitfold_sys::platform::{process, relay};
use waitfold_sys::{helper, programs};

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
    let mut wrapper = Wrapper::new(&context.app, &context.caller(), args.name, &words)?;
    wrapper.job.starter.is_background |= args.detached;
    match wrapper.register() {
        Ok(()) if args.detached => {
            output::print(&json!(Started { id: wrapper.job.id.clone(), name: wrapper.job.name.clone() }).to_string());
            relay::close_output().context(|| "cannot detach")?;
        }
        Ok(()) => output::warn(format_args!("job {} ({})", wrapper.job.id, wrapper.job.name)),
        Err(error) if args.detached => return Err(error),
        Err(error) => {
            output::warn(format_args!("running it, but it cannot be waited for until it is recorded: {error}"))
        }
    }
    let mut command = programs::command(&args.argv[0], &context.app.env);
    command.args(&args.argv[1..]);
    if let Some(variable) = args.withhold {
        command.env_remove(variable);
    }
    let exit = wrapper.run(command);
    // Start maintenance first: re-raising the job's signal ends this process.
    context.app.start_maintenance_if_due();
    Ok(exit.exit_like_child())
}

fn detach(args: &Args, context: &Context) -> Result<u8> {
    let doomed =
        "this sandbox kills what a command leaves behind: drop --detach, and use the host's background terminal";
    ensure(!process::is_in_sandbox(), "--detach", doomed)?;
    let mut wrapper = context.app.helper_command()?;
    wrapper
        .args(["--json", "run", "--detached"])
        .args(args.name.iter().map(|name| format!("--name={name}")))
        .arg("--")
        .args(&args.argv);
    let started: Started = helper::start(wrapper, None::<&()>, "the job")?;
    context.output.show(&started, |Started { id, name }| text::printable(&format!("job {id} ({name})")));
    Ok(exit::OK)
}
