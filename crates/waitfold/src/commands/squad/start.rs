//! `waitfold squad start`, `revise` and `verify`, each of which gives a new run.

use std::path::Path;

use serde_json::json;
use waitfold_core::decode::{self, Object};
use waitfold_core::{Error, Result, text};
use waitfold_squad::model::ID_PREFIX;
use waitfold_squad::model::options::Start;
use waitfold_squad::model::settings::Source;
use waitfold_squad::{self as squad, start};
use waitfold_wait::gate;

use super::reply::{after_end, show};
use crate::commands::{Context, wait_flags};
use crate::output;

#[derive(clap::Args)]
pub struct Flags {
    /// A folder in the project
    #[arg(long, default_value = ".", value_name = "DIR")]
    cwd: String,
    /// A command that must pass on the merged work, with no sandbox. Quotes group words; no shell runs it
    #[arg(long, value_name = "WORDS")]
    verify: Option<String>,
    /// A command that prepares each worktree, with no sandbox. It is split like --verify
    #[arg(long, value_name = "WORDS")]
    setup: Option<String>,
    /// Any other options, such as tasks
    #[arg(long, default_value = "{}", value_name = "JSON")]
    options: String,
}

#[derive(clap::Args)]
pub struct StartArgs {
    /// Block until the run has ended
    #[arg(long)]
    wait: bool,
    /// The time between the plan and the first coder [default: 15s]
    #[arg(long, value_name = "TIME")]
    review_window: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

impl Flags {
    fn options(&self) -> Result<Object> {
        let written = decode::parse_request("--options", self.options.as_bytes())?;
        let mut options = decode::object(written).map_err(|error| error.within("--options"))?;
        for (name, line) in [("verify", &self.verify), ("setup", &self.setup)] {
            if let Some(line) = line {
                let argv = wait_flags::words(line).map_err(|error| error.within(&format!("--{name}")))?;
                options.insert(name.into(), argv.into());
            }
        }
        Ok(options)
    }

    /// Sets `revise` to the whole id of the run that `handle` names, or else the one that `options` names.
    fn revise(&self, handle: Option<&str>, options: &mut Object, context: &Context) -> Result<()> {
        let checkout = squad::checkout_of(&context.app, Path::new(&self.cwd))?;
        let handle = handle.or(options.get("revise").and_then(|given| given.as_str()));
        let id = squad::resolve_own(&context.app, handle, Some(&checkout), &context.caller())?;
        options.insert("revise".into(), id.into());
        Ok(())
    }
}

impl StartArgs {
    fn options(&self) -> Result<Object> {
        let mut options = self.flags.options()?;
        options.extend(self.review_window.clone().map(|window| ("review_window".into(), window.into())));
        options.extend(self.wait.then(|| ("wait".into(), true.into())));
        Ok(options)
    }
}

pub fn start(query: &str, args: &StartArgs, context: &Context) -> Result<u8> {
    let mut options = args.options()?;
    if options.get("revise").is_some_and(|given| given.is_string()) {
        args.flags.revise(None, &mut options, context)?;
    }
    launch(&args.flags.cwd, query, options, context)
}

pub fn revise(words: &[String], args: &StartArgs, context: &Context) -> Result<u8> {
    let (handle, query) = match words {
        [id, query] => (Some(id.as_str()), query),
        [query] if !query.starts_with(ID_PREFIX) || query.contains(' ') => (None, query),
        _ => return Err(Error::new("say what to change, as one quoted text after the run's id")),
    };
    let mut options = args.options()?;
    args.flags.revise(handle, &mut options, context)?;
    launch(&args.flags.cwd, query, options, context)
}

pub fn verify(handle: Option<&str>, flags: &Flags, context: &Context) -> Result<u8> {
    let mut options = flags.options()?;
    flags.revise(handle, &mut options, context)?;
    options.extend([("verify_only".into(), true.into()), ("wait".into(), true.into())]);
    launch(&flags.cwd, "", options, context)
}

fn launch(cwd: &str, query: &str, options: Object, context: &Context) -> Result<u8> {
    let app = &context.app;
    let earlier = options.get("revise").and_then(|id| id.as_str()).map(|id| format!(", from the work of {id}"));
    let asked: Start = decode::from_value(json!({"cwd": cwd, "query": query, "options": options}))?;
    let waits = asked.options.wait;
    let prepared = start::prepare(app, &context.caller(), asked)?;
    // The flags have their caller's rights. Anyone may have written the repository's config.
    let policy = gate::policy(app, &Default::default())?;
    let mut theirs = prepared.needs.iter().filter(|(source, _)| *source == Source::Repository);
    if let Some((_, need)) = theirs.find(|(_, need)| !policy.allows(need)) {
        let (wish, words) = (need.describe(), text::printable(&text::shell_command(need.allow_words())));
        return Err(Error::new(format_args!("config.json wants to {wish}, which needs: waitfold allow {words}")));
    }
    let found = prepared.launch(app)?;
    if waits || earlier.is_some() {
        output::warn(format_args!("squad {}{}", found.run.id, earlier.unwrap_or_default()));
    }
    if waits { after_end(&found.run.id, false, context) } else { Ok(show(found.reply(0), context)) }
}
