//! `waitfold completions` and `man`: what is generated from the command line's own description.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use serde_json::json;
use waitfold_core::error::Context as _;
use waitfold_core::{Result, text};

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
    output::print(text::decode(&script).trim_end());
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
