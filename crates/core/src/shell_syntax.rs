//! Refuses a command that was written for a shell. None runs it, so only its first program would decide the result.

use crate::argv::program_name;
use crate::{Error, Result};

const OPERATORS: &[&str] = &["|", "|&", "||", "&&", "&", ";", "<", "<<", "<<<", ">", ">>", "2>", "2>>", "&>", ">&2"];
/// How a redirection starts that has its target in the same word.
const REDIRECTIONS: &[&str] = &["2>&1", "1>&2", ">/dev/", "1>/dev/", "2>/dev/", "&>/dev/", "</dev/"];
/// Programs whose first operand, or an option's value, is a pattern or a separator.
const TEXT_TOOLS: &[&str] = &["grep", "egrep", "fgrep", "rg", "awk", "cut", "sort"];
/// Programs that take paths, and no patterns.
const PATH_TOOLS: &[&str] = &["test", "[", "ls", "stat", "cat"];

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
        let is_script = before.last().is_some_and(|option| option.starts_with('-') && option.ends_with('c'));
        if let Some(what) = unexpanded(program_name(argv), word).filter(|_| !is_script)
            && !is_operand(program_name(argv), before, word)
        {
            return Err(Error::new(format_args!(
                "has {what}, but no shell expands it: write it out, or use sh -c '…'"
            )));
        }
        let operator = if word.starts_with("$(") && word.ends_with(')') {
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

/// What in `word` was surely meant for a shell to expand. A test for the absence of such a path would always pass.
fn unexpanded(program: &str, word: &str) -> Option<&'static str> {
    if ["echo", "printf"].contains(&program) {
        return None;
    }
    let first = word.split('/').next().unwrap_or_default();
    let name = first.strip_prefix('$').unwrap_or_default().trim_start_matches('{').trim_end_matches('}');
    let is_variable = name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    let is_pattern = PATH_TOOLS.contains(&program) && word.contains('*') && !word.contains(' ');
    let kinds = [(word.starts_with("~/"), "a ~"), (is_variable, "a variable"), (is_pattern, "a *")];
    kinds.into_iter().find_map(|(is_found, what)| is_found.then_some(what))
}

/// Whether a file's name seems to be a pattern, a variable or a user's home. It may also be meant as it is.
pub fn may_need_expanding(name: &str) -> bool {
    let between = |open, close| name.split_once(open).and_then(|(_, rest)| Some(rest.split_once(close)?.0));
    let is_home = name.strip_prefix('~').is_some_and(|user| user.chars().all(char::is_alphanumeric));
    // Office names its lock files `~$…`.
    let has_variable = (name.contains('$') && !name.starts_with("~$")) || between('%', '%').is_some();
    let has_choice = between('[', ']').is_some() || between('{', '}').is_some_and(|inner| inner.contains(','));
    is_home || has_variable || has_choice || name.contains(['*', '?'])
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
