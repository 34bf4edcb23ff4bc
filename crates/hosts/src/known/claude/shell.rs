//! Adds a subagent's identity to its room commands and its waits for jobs, since the shells of all agents in a session look alike.

use waitfold_core::text;

use crate::host::{SUBAGENT_FLAG, SUBAGENT_VARIABLE};

const PROGRAM: &str = "waitfold";

/// `command`, rewritten to tell waitfold that `owner` runs it. `None` if the command does not need that.
pub fn stamped(command: &str, owner: &str) -> Option<String> {
    let (before, after) = command.split_once(PROGRAM)?;
    let has = |wanted: &str| after.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word == wanted);
    let is_for_room = has("room") || (has("wait") && (has("turn") || has("message")));
    if !(is_for_room || (has("wait") && has("job"))) {
        return None;
    }
    let owner = text::shell_word(owner);
    // The user's permission rules match a command by its beginning, so keep that unchanged where possible.
    match end_of_verbs(after).filter(|_| is_command_position(before) && !after.contains(PROGRAM)) {
        Some(end) => Some(format!("{before}{PROGRAM}{} --{SUBAGENT_FLAG}={owner}{}", &after[..end], &after[end..])),
        None => is_for_room.then(|| format!("export {SUBAGENT_VARIABLE}={owner}; {command}")),
    }
}

/// Whether what follows `before` is certainly a program's name, and no part of some text.
fn is_command_position(before: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " &|;/._-~".contains(c);
    let folder = before.rsplit(['&', '|', ';']).next().unwrap_or_default().trim_start();
    before.chars().all(is_plain) && (folder.is_empty() || (folder.ends_with('/') && !folder.contains(' ')))
}

/// Where the first few bare words of ` room msg send …` end.
fn end_of_verbs(arguments: &str) -> Option<usize> {
    let is_bare = |word: &&str| !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase());
    let words: Vec<_> = arguments.strip_prefix(' ')?.split(' ').take_while(is_bare).take(3).collect();
    ["room", "wait"].contains(words.first()?).then(|| words.iter().map(|word| word.len() + 1).sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_is_added_only_where_it_cannot_become_part_of_a_text() {
        for (command, expected) in [
            ("waitfold room wait --events | head", "waitfold room wait --subagent=s/a --events | head"),
            ("cd x && ./waitfold room msg send b 'hi'", "cd x && ./waitfold room msg send --subagent=s/a b 'hi'"),
            ("waitfold wait --job t", "waitfold wait --subagent=s/a --job t"),
            ("waitfold wait --turn .", "waitfold wait --subagent=s/a --turn ."),
        ] {
            assert_eq!(stamped(command, "s/a").as_deref(), Some(expected));
        }
        for command in ["echo waitfold room join", "echo '; waitfold room x'", "waitfold room try; waitfold room state"]
        {
            assert_eq!(stamped(command, "s/a"), Some(format!("export WAITFOLD_SUBAGENT=s/a; {command}")));
        }
        assert_eq!(stamped("waitfold run -- cargo test message", "s/a"), None);
    }
}
