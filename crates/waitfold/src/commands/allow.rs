//! `waitfold allow`.

use std::path::Path;

use clap::ValueEnum;
use waitfold_core::error::ensure;
use waitfold_core::policy::{Leave, Need};
use waitfold_core::{Result, text};
use waitfold_engine::{config, paths};

use super::Context;
use crate::output::{self, exit};

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// Commands that start with these words
    Command,
    /// The same as a squad's verify, which runs any code that its coders write, with no sandbox
    Verify,
    /// HOST or HOST:PORT
    Host,
    /// A file, or all in a folder
    Path,
    /// A variable, which can then be sent as a header
    Env,
}

#[derive(clap::Args)]
#[command(
    after_help = "With no arguments, lists the leave given so far.\n\nExample:\n  waitfold allow command pg_isready"
)]
pub struct Args {
    /// Take the leave back
    #[arg(long, requires = "kind")]
    remove: bool,
    /// What to allow
    #[arg(requires = "words")]
    kind: Option<Kind>,
    /// The command's words, or the hosts, paths or variables
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

pub fn run(args: Args, context: &Context) -> Result<u8> {
    let (env, mut leave) = (&context.engine.env, Leave::default());
    ensure(args.words.first().is_none_or(|word| !word.is_empty()), "", "what to allow must not be empty")?;
    match args.kind {
        Some(Kind::Command) => leave.grant(&Need::command(&env.cwd, &args.words)),
        Some(Kind::Verify) => leave.grant(&Need::verify(&env.cwd, &args.words)),
        Some(Kind::Host) => {
            let is_host = |host: &String| !host.contains(['/', '@', '*', ' ']);
            ensure(
                args.words.iter().all(is_host),
                "host",
                "must be a name or name:port, with no scheme, path or wildcard",
            )?;
            leave.host = args.words;
        }
        Some(Kind::Path) => {
            let scope = context.engine.scope(Default::default());
            let real = |path: &String| Ok(paths::real(&scope.absolute("path", Path::new(path))?));
            leave.path = args.words.iter().map(real).collect::<Result<_>>()?;
        }
        Some(Kind::Env) => leave.env = args.words,
        None => {}
    }
    context.output.show(&config::change_leave(env, &leave, args.remove)?, describe);
    Ok(exit::OK)
}

fn describe(leave: &Leave) -> String {
    let rows: Vec<_> = (leave.command.iter().map(|argv| ["command".into(), text::shell_command(argv)]))
        .chain(leave.verify.iter().map(|argv| ["verify".into(), text::shell_command(argv)]))
        .chain(leave.host.iter().map(|host| ["host".into(), host.clone()]))
        .chain(leave.path.iter().map(|path| ["path".into(), path.display().to_string()]))
        .chain(leave.env.iter().map(|name| ["env".into(), name.clone()]))
        .collect();
    if rows.is_empty() { "no leave has been given".into() } else { output::table(rows) }
}
