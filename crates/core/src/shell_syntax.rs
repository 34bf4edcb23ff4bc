//! Refuses a command that was written for a shell. None runs it, so only its first program would decide the result.

use crate::argv::program_name;
use crate::{Error, Result};

const OPERATORS: &[&str] = &["|", "|&", "||", "&&", "&", ";", "<", "<<", "<<<", ">", ">>", "2>", "2>>", "&>", ">&2"];
/// How a redirection starts that has its target in the same word.
const REDIRECTIONS: &[&str] = &["2>&1", "1>&2", ">/dev/", "1>/dev/", "2>/dev/", "&>/dev/", "</dev/"];
/// Programs whose first operand, or an option's value, is a pattern or a separator.
const TEXT_TOOLS: &[&str] = &["grep", "egrep", "fgrep", "rg", "awk", "cut", "sort"];

fn refusal(operator: &str) -> Error {
    Error::new(format_args!("has {operator}, but no shell runs it: for pipes and the like, use sh -c '…'"))
}

/// Checks a command line, in which quotes and backslashes make an operator ordinary text.
pub fn check_line(line: &str) -> Result<()> {
    let mut quote = None;
    let mut characters = line.char_indices();
    while let Some((at, character)) = characters.next() {
        match (quote, character) {
            (None | Some('"'), '\\') => drop(characters.next()),
            (None, '"' | '\'') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (Some(_), _) => {}
            // A lone `;` may end the action of `find`, which only the words can tell. A single `&` may be part of a URL.
            (None, ';')
                if line[..at].ends_with(' ') && line[at + 1..].chars().next().is_none_or(|next| next == ' ') => {}
            (None, _) => {
                let operators = ["||", "&&", "$(", "|", ";", "<", ">", "`"];
                if let Some(operator) = operators.into_iter().find(|operator| line[at..].starts_with(operator)) {
                    return Err(refusal(operator));
                }
            }
        }
    }
    Ok(())
}

/// Checks a command's words. An operator inside a word, as in a script or a filter, is that program's business.
pub fn check_words(argv: &[String]) -> Result<()> {
    for (index, word) in argv.iter().enumerate().skip(1) {
        let before = &argv[1..index];
        let operator = if word.starts_with("$(") && word.ends_with(')') {
            let is_script = before.last().is_some_and(|option| option.starts_with('-') && option.ends_with('c'));
            (!is_script).then_some("$(")
        } else {
            let redirection = REDIRECTIONS.iter().find(|start| word.starts_with(**start));
            OPERATORS.iter().find(|operator| *operator == word).or(redirection).copied()
        };
        if let Some(operator) = operator
            && !is_operand(program_name(argv), before, operator)
        {
            return Err(refusal(operator));
        }
    }
    Ok(())
}

/// Whether `program` has its own use for `operator` after the arguments `before`.
fn is_operand(program: &str, before: &[String], operator: &str) -> bool {
    let is_action = |word: &String| ["-exec", "-execdir", "-ok", "-okdir"].contains(&word.as_str());
    match (program, operator) {
        // The first two hand their words to a shell elsewhere.
        ("ssh" | "adb", _) | ("tmux", ";") | ("test" | "[", "<" | ">") | ("expr", "<" | ">" | "|" | "&") => true,
        _ if TEXT_TOOLS.contains(&program) => before.iter().all(|word| word.starts_with('-')),
        (_, ";") => before.iter().rev().take_while(|word| *word != ";").any(is_action),
        _ => false,
    }
}
