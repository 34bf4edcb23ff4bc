//! `waitfold allow`.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use waitfold_core::error::ensure;
use waitfold_core::policy::{Need, Permissions};
use waitfold_core::repo::{GITHUB, Repo};
use waitfold_core::{Error, Result, text};
use waitfold_sys::paths;
use waitfold_wait::config;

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
    /// Reading a file or all in a folder, or connecting to a socket
    Path,
    /// Reading one file
    File,
    /// Connecting to one unix socket
    Socket,
    /// Running allowed commands and squads in a folder
    Folder,
    /// Asking with your gh login about HOST/OWNER/NAME, or about every repository on HOST
    Repo,
    /// A variable, which can then be sent as a header
    Env,
}

#[derive(clap::Args)]
#[command(
    after_help = "With no arguments, lists the permissions given so far.\n\nExample:\n  waitfold allow command pg_isready"
)]
pub struct Args {
    /// Take the permission back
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
    let env = &context.app.env;
    let mut permissions = Permissions::default();
    ensure(args.words.first().is_none_or(|word| !word.is_empty()), "", "what to allow must not be empty")?;
    match args.kind {
        Some(Kind::Command) => permissions.grant(&Need::command(&env.cwd, &args.words)),
        Some(Kind::Verify) => permissions.grant(&Need::verify(&env.cwd, &args.words)),
        Some(Kind::Host) => {
            let is_host = |host: &String| !host.contains(['/', '@', '*', ' ']);
            ensure(
                args.words.iter().all(is_host),
                "host",
                "must be a name or name:port, with no scheme, path or wildcard",
            )?;
            permissions.host = args.words;
        }
        Some(Kind::Path) => permissions.path = real_paths(&args.words, context)?,
        Some(Kind::File) => permissions.file = real_paths(&args.words, context)?,
        Some(Kind::Socket) => permissions.socket = real_paths(&args.words, context)?,
        Some(Kind::Folder) => permissions.folder = real_paths(&args.words, context)?,
        Some(Kind::Repo) => {
            permissions.repo = args.words.iter().map(|name| repository(name, context)).collect::<Result<_>>()?
        }
        Some(Kind::Env) => permissions.env = args.words,
        None => {}
    }
    context.output.show(&config::change_permissions(env, &permissions, args.remove)?, describe);
    Ok(exit::OK)
}

fn real_paths(words: &[String], context: &Context) -> Result<Vec<PathBuf>> {
    let scope = context.app.scope(Default::default());
    words.iter().map(|path| Ok(paths::real(&scope.absolute("path", Path::new(path))?))).collect()
}

fn repository(name: &str, context: &Context) -> Result<String> {
    if !name.contains('/') {
        return Ok(name.into());
    }
    let repo = Repo::parse(name, context.app.env.var("GH_HOST").unwrap_or(GITHUB));
    repo.map(|repo| repo.to_string()).ok_or_else(|| Error::at("repo", "must be owner/name, host/owner/name or a host"))
}

fn describe(permissions: &Permissions) -> String {
    let rows: Vec<_> = (permissions.command.iter().map(|argv| ["command".into(), text::shell_command(argv)]))
        .chain(permissions.verify.iter().map(|argv| ["verify".into(), text::shell_command(argv)]))
        .chain(permissions.host.iter().map(|host| ["host".into(), host.clone()]))
        .chain(permissions.path.iter().map(|path| ["path".into(), path.display().to_string()]))
        .chain(permissions.file.iter().map(|path| ["file".into(), path.display().to_string()]))
        .chain(permissions.socket.iter().map(|path| ["socket".into(), path.display().to_string()]))
        .chain(permissions.folder.iter().map(|path| ["folder".into(), path.display().to_string()]))
        .chain(permissions.repo.iter().map(|name| ["repo".into(), name.clone()]))
        .chain(permissions.env.iter().map(|name| ["env".into(), name.clone()]))
        .collect();
    if rows.is_empty() { "no permission has been given".into() } else { output::table(rows) }
}
