//! `waitfold completions` and `man`: what is generated from the command line's own description.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use serde_json::json;
use waitfold_core::error::Context as _;
use waitfold_core::{Result, text};
use waitfold_engine::jobs;
use waitfold_wait::App;

use super::Context;

use crate::output::{self, exit};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  waitfold completions bash > ~/.local/share/bash-completion/completions/waitfold
  waitfold completions fish > ~/.config/fish/completions/waitfold.fish")]
pub struct Args {
    /// The shell that will read it
    shell: Shell,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  waitfold man ~/.local/share/man/man1")]
pub struct ManArgs {
    /// It is made if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

/// The hidden command that the completion scripts run, with the words before the cursor.
pub const JOBS_COMMAND: &str = "complete-job";

#[derive(clap::Args)]
pub struct JobArgs {
    #[arg(last = true)]
    words: Vec<OsString>,
}

/// How the function that clap writes for bash and for zsh begins.
const FUNCTION_START: &str = "_waitfold() {\n";

const BASH_JOBS: &str = r#"    local job jobs
    if [[ $2 != -* ]] && jobs=$("$1" complete-job -- "${COMP_WORDS[@]:0:COMP_CWORD}" 2>/dev/null); then
        COMPREPLY=()
        compopt +o default +o bashdefault 2>/dev/null
        while IFS= read -r job; do
            [[ -n $job ]] && printf -v job %q "$job" && [[ $job == "$2"* ]] && COMPREPLY+=("$job")
        done <<< "$jobs"
        return 0
    fi
"#;

const ZSH_JOBS: &str = r#"    local jobs flag
    compset -P '--job=' && flag=--job
    if [[ $PREFIX != -* ]] && jobs=$(${(Q)words[1]} complete-job -- "${(@Q)words[1,CURRENT-1]}" $flag 2>/dev/null); then
        compadd -- ${(f)jobs}
        return
    fi
"#;

const FISH_JOBS: &str = r#"
function __fish_waitfold_jobs
    waitfold complete-job -- (commandline -opc) $argv 2>/dev/null
end
complete -c waitfold -n '__fish_waitfold_jobs >/dev/null' -f -a '(__fish_waitfold_jobs)'
complete -c waitfold -n '__fish_waitfold_using_subcommand wait' -l job -x -a '(__fish_waitfold_jobs; or __fish_waitfold_jobs --job)'
"#;

/// Every command that is meant for people, with the arguments that are otherwise described only on demand.
fn tree(cli: &Command) -> Command {
    let mut tree = Command::new("waitfold")
        .version(env!("CARGO_PKG_VERSION"))
        .about(cli.get_about().cloned().unwrap_or_default())
        .after_help(cli.get_after_help().cloned().unwrap_or_default())
        .args(cli.get_arguments())
        // The completion scripts would offer a hidden command.
        .subcommands(cli.get_subcommands().filter(|command| !command.is_hide_set()))
        .subcommand_required(true)
        .disable_help_subcommand(true);
    tree.build();
    tree
}

pub fn run(args: &Args, cli: &Command) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut tree(cli), "waitfold", &mut script);
    let script = text::decode(&script);
    let starting_with = |lines| script.replacen(FUNCTION_START, &[FUNCTION_START, lines].concat(), 1);
    let script = match args.shell {
        Shell::Bash => starting_with(BASH_JOBS),
        Shell::Zsh => starting_with(ZSH_JOBS),
        Shell::Fish => [&script, FISH_JOBS].concat(),
        _ => script.to_string(),
    };
    output::print(script.trim_end());
    Ok(exit::OK)
}

/// Prints this project's job names if the next word is a job, and fails if it is not.
pub fn jobs(JobArgs { words }: JobArgs, cli: Command, context: &Context) -> Result<u8> {
    // No real argument holds a NUL.
    const NEXT_WORD: &str = "\0";
    // Bash splits `--job=` into two words.
    let words = words.into_iter().filter(|word| word != "=").chain([NEXT_WORD.into()]);
    let Ok(matches) = cli.ignore_errors(true).try_get_matches_from(words) else { return Ok(exit::FAILED) };
    let Some((_, command)) = matches.subcommand() else { return Ok(exit::FAILED) };
    let mut values = ["job", "jobs"].into_iter().filter_map(|id| command.try_get_raw(id).ok().flatten()).flatten();
    if !values.any(|value| value == NEXT_WORD) {
        return Ok(exit::FAILED);
    }
    let App { store, env, .. } = &App::new(context.app.env.clone(), matches.get_one("db").map(PathBuf::as_path));
    // An error on stdout would be offered as a name.
    let found = jobs::list(store, Some(&jobs::project(store, &env.cwd))).inspect_err(|error| output::warn(error));
    let names: BTreeSet<_> = found.into_iter().flatten().map(|found| found.job.name).collect();
    for name in names.iter().filter(|name| text::printable(name) == **name) {
        output::print(name);
    }
    Ok(exit::OK)
}

pub fn man(ManArgs { folder }: &ManArgs, cli: &Command, context: &Context) -> Result<u8> {
    let pages = fs::create_dir_all(folder)
        .and_then(|()| write_pages(&tree(cli), folder))
        .context(|| format!("cannot write to {}", folder.display()))?;
    let said = |_: &_| text::printable(&format!("wrote {pages} pages to {}", folder.display()));
    context.output.show(&json!({"pages": pages}), said);
    Ok(exit::OK)
}

/// Writes the pages of `command` and of all below it, and counts them.
fn write_pages(command: &Command, folder: &Path) -> io::Result<usize> {
    let man = Man::new(command.clone()).source(concat!("waitfold ", env!("CARGO_PKG_VERSION")));
    let mut page = Vec::new();
    man.render(&mut page)?;
    // Without no-fill mode, roff would join the examples into one paragraph.
    let page = text::decode(&page).replace("\n.SH EXTRA\n", "\n.SH NOTES\n.nf\n");
    fs::write(folder.join(man.get_filename()), page)?;
    command.get_subcommands().try_fold(1, |pages, below| Ok(pages + write_pages(below, folder)?))
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;
    use crate::cli::Cli;

    fn check(command: &Command) {
        let name = command.get_bin_name().unwrap_or_default();
        for argument in command.get_arguments() {
            assert!(argument.get_help().is_some(), "{} of {name} has no help", argument.get_id());
        }
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples: Vec<_> = help.lines().filter(|line| line.starts_with("  waitfold ")).collect();
        assert!(!examples.is_empty(), "{name} has no example in its after_help");
        for example in examples {
            let words = shlex::split(example).unwrap().into_iter();
            let parsed = Cli::try_parse_from(words.take_while(|word| !["&", "|", "<", ">"].contains(&&**word)));
            assert_eq!(parsed.err().map(|error| error.to_string()), None, "{example}");
        }
        command.get_subcommands().for_each(check);
    }

    #[test]
    fn every_command_has_help_and_examples_that_parse() {
        check(&tree(&Cli::command()));
    }
}
