//! `waitfold run`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use waitfold_core::error::{Context as _, ensure};
use waitfold_core::{Error, Result, Span, sentence, text};
use waitfold_engine::jobs::control;
use waitfold_engine::jobs::run::{Finished, Options, Started, Wrapper};
use waitfold_sys::helper::Tether;
use waitfold_sys::platform::overlay::{self, Overlay};
use waitfold_sys::platform::process;
use waitfold_sys::platform::relay::{self, Destination};
use waitfold_sys::trace::Trace;
use waitfold_sys::{helper, programs};

use super::Context;
use crate::output::{self, exit};

const EXAMPLES: &str = "\
Examples:
  waitfold run --brief -- cargo test
  waitfold run --detach --replace --name dev -- npm run dev
  waitfold run --name build -- cargo build &
  waitfold wait --job build

It exits with the command's own code, or with 124 after --timeout.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What to call the job in this project [default: the program's name]
    #[arg(long)]
    name: Option<String>,
    /// Print only the causes of a failure, or the last lines of a success. `logs` has the rest
    #[arg(long, conflicts_with = "detach")]
    brief: bool,
    /// Return once it has started, and leave it running with no input or output but its log
    #[arg(long)]
    detach: bool,
    /// First end this project's live run of the same --name, or else of the same command
    #[arg(long)]
    replace: bool,
    /// End it, and all that it started, after this long, such as 90s or 10m
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    /// Another waitfold started this one, and reads its reply.
    #[arg(long, hide = true)]
    detached: bool,
    /// The detached command writes to a terminal.
    #[arg(long, hide = true)]
    terminal: bool,
    /// The job ends with the waitfold that started it, unless that releases it.
    #[arg(long, hide = true)]
    tethered: bool,
    /// The job's id, which its starter is waiting on already.
    #[arg(long, hide = true)]
    id: Option<String>,
    /// A JSON file that lists the overlays which the program is to see.
    #[arg(long, hide = true, value_name = "FILE")]
    overlays: Option<PathBuf>,
    /// A variable that the wrapper needs, and the program must not see.
    #[arg(long, hide = true, value_name = "VAR")]
    withhold: Option<String>,
    /// The program and its arguments. No shell is used
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    argv: Vec<OsString>,
}

impl Args {
    fn destination(&self) -> Destination {
        match (self.terminal, self.detached || self.brief) {
            (true, _) => Destination::HiddenTerminal,
            (false, true) => Destination::Hidden,
            (false, false) => Destination::Shown,
        }
    }

    fn is_piped(&self) -> bool {
        match self.destination() {
            _ if !relay::HAS_TERMINALS => true,
            Destination::Shown => !std::io::stdout().is_terminal(),
            Destination::Hidden => true,
            Destination::HiddenTerminal => false,
        }
    }
}

pub fn run(args: Args, context: &Context) -> Result<u8> {
    if args.detach {
        return detach(&args, context);
    }
    let mut command = command(&args, context)?;
    let wrapper = register(&args, context)?;
    if args.replace
        && let Err(error) = control::end_earlier_runs(&context.app, &wrapper.job, args.name.is_some())
    {
        wrapper.abandon(exit::ERROR.into(), &error);
        return Err(error);
    }

    // Some servers exit when their input ends, so this one never does.
    let endless_input = args.tethered.then(std::io::pipe).transpose().context(|| "cannot make a pipe")?;
    let _kept_open = endless_input.map(|(input, writer)| {
        command.stdin(input);
        writer
    });
    let options = Options { destination: args.destination(), timeout: args.timeout, is_tethered: args.tethered };
    let (id, name) = (wrapper.job.id.clone(), wrapper.job.name.clone());
    let reply = |failure| {
        if args.detached {
            output::print(&json!(Started { id: id.clone(), name: name.clone(), failure }).to_string());
            relay::close_output().or_trace("close the output");
        }
    };
    let Finished { exit, end } = wrapper.run(command, &options, || reply(None));
    // Only now is the failure on the log, where the starter may look at once.
    if exit.failure.is_some() {
        reply(exit.failure.clone());
    }
    if args.tethered && !exit.left_running.is_empty() && !Tether::is_released() {
        control::end_processes_of(&id, control::KILL_GRACE);
    }
    if args.brief && exit.code != 0 {
        output::warn(format_args!("job {name} exited {}", sentence::exit_code(exit.code)));
    }
    if args.brief && !end.output.is_empty() {
        output::print(&output::printable_lines(&end.output));
    }
    // Start maintenance first: re-raising the job's signal ends this process.
    context.app.start_maintenance_if_due();
    if let Some(timeout) = end.timed_out_after {
        output::warn(format_args!("the command was ended by its timeout of {timeout}"));
        return Ok(exit::TIMED_OUT);
    }
    Ok(exit.exit_like_child())
}

fn command(args: &Args, context: &Context) -> Result<Command> {
    let mut command = programs::command(&args.argv[0], &context.app.env);
    command.args(&args.argv[1..]);
    if let Some(variable) = &args.withhold {
        command.env_remove(variable);
    }
    if let Some(file) = &args.overlays {
        let mut mount = || -> std::io::Result<()> {
            let overlays: Vec<Overlay> = serde_json::from_slice(&std::fs::read(file)?)?;
            overlay::mount_for(&mut command, &overlays)
        };
        mount().context(|| "cannot mount the overlays")?;
    }
    Ok(command)
}

fn register<'a>(args: &Args, context: &'a Context) -> Result<Wrapper<'a>> {
    let words: Vec<String> = args.argv.iter().map(|word| word.to_string_lossy().into()).collect();
    let mut wrapper = Wrapper::new(&context.app, &context.caller(), args.name.clone(), &words)?;
    if let Some(id) = &args.id {
        wrapper.job.id.clone_from(id);
    }
    wrapper.job.starter.is_background |= args.detached;
    wrapper.job.starter.replaces = args.replace && args.name.is_some();
    wrapper.job.starter.is_piped = args.is_piped();
    match wrapper.register() {
        Ok(()) if args.detached || args.brief || output::is_quiet() => {}
        Ok(()) => output::warn(format_args!("job {} ({})", wrapper.job.id, wrapper.job.name)),
        Err(error) if args.detached => return Err(error),
        Err(error) => {
            output::warn(format_args!("running it, but it cannot be waited for until it is recorded: {error}"))
        }
    }
    Ok(wrapper)
}

/// Refuses `flag`, which is to leave a job running, where that job would be killed.
pub fn check_can_outlive(flag: &str, remedy: &str) -> Result<()> {
    let doomed = format_args!("this sandbox kills what a command leaves behind: {remedy}");
    ensure(!process::is_in_sandbox(), flag, doomed)
}

/// The wrapper of a detached job, still without its command.
pub fn detached_wrapper(context: &Context, name: Option<&str>) -> Result<Command> {
    let mut wrapper = context.app.helper_command()?;
    wrapper.args(["--json", "run", "--detached", "--terminal"]).args(name.map(|name| format!("--name={name}")));
    Ok(wrapper)
}

fn detach(args: &Args, context: &Context) -> Result<u8> {
    check_can_outlive("--detach", "drop --detach, and use the host's background terminal")?;
    let mut wrapper = detached_wrapper(context, args.name.as_deref())?;
    wrapper.args(args.replace.then_some("--replace")).args(args.timeout.map(|timeout| format!("--timeout={timeout}")));
    wrapper.arg("--").args(&args.argv);
    let started: Started = helper::start(wrapper, None::<&()>, "the job")?;
    if let Some(failure) = started.failure {
        return Err(Error::new(failure));
    }
    context.output.show(&started, |Started { id, name, .. }| text::printable(&format!("job {id} ({name})")));
    Ok(exit::OK)
}
