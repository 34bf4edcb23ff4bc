//! The commands that `waitfold run` hides from a host's permission rules, which match a command by its first words.

use super::command_line::{DEEPEST_SHELL, Word, is_waitfold, only_prints, script, split, take_options};
use crate::text;

/// The words that bash or zsh would read as syntax at the start of a command.
const RESERVED: &str =
    "case coproc do done elif else end esac fi for foreach function if in repeat select then until while";

/// A command that follows `waitfold run`.
pub struct Wrapped(Vec<Word>);

impl Wrapped {
    pub fn argv(&self) -> Vec<&str> {
        self.0.iter().map(|word| word.text.as_str()).collect()
    }

    /// The command as exactly one simple command of a shell. Rules match text, so it has as few quotes as is safe.
    pub fn line(&self) -> String {
        let spell = |(place, word): (usize, &Word)| {
            let is_bare = |c: char| c.is_ascii_alphanumeric() || "_-./:@%+,=".contains(c);
            let is_pattern = |c: char| word.is_expanded && "~*?$".contains(c);
            if place == 0 && RESERVED.split(' ').any(|reserved| reserved == word.text) {
                format!("'{}'", word.text)
            } else if place > 0 && !word.text.is_empty() && word.text.chars().all(|c| is_bare(c) || is_pattern(c)) {
                word.text.clone()
            } else {
                text::shell_word(&word.text).into_owned()
            }
        };
        self.0.iter().enumerate().map(spell).collect::<Vec<_>>().join(" ")
    }

    /// The commands of its script, if it is a shell that is given one.
    pub fn script_commands(&self) -> Vec<Self> {
        let commands = script(&self.0).filter(|_| self.0[0].text.ends_with("sh")).map(split).unwrap_or_default();
        commands.into_iter().filter(|words| !words.is_empty()).map(Self).collect()
    }
}

fn search(line: &str, depth: usize, found: &mut Vec<Wrapped>) {
    if depth > DEEPEST_SHELL || !line.contains("waitfold") {
        return;
    }
    for words in split(line) {
        if only_prints(&words) {
            continue;
        }
        for (position, _) in words.iter().enumerate().filter(|(_, word)| is_waitfold(word)) {
            let mut rest = &words[position + 1..];
            take_options(&mut rest);
            if rest.split_off_first().is_some_and(|verb| verb.text == "run") {
                take_options(&mut rest);
                found.extend((!rest.is_empty()).then(|| Wrapped(rest.to_vec())));
            }
        }
        if let Some(script) = script(&words) {
            search(script, depth + 1, found);
        }
    }
}

/// Each command that `line` gives to `waitfold run`, whatever the job's name is.
pub fn commands(line: &str) -> Vec<Wrapped> {
    let mut found = Vec::new();
    search(line, 0, &mut found);
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn lines(line: &str) -> Vec<String> {
        commands(line).iter().map(Wrapped::line).collect()
    }

    #[test]
    fn a_wrapped_command_is_found_however_the_line_is_written() {
        for line in [
            "waitfold run rm --a=b ~/* 'c d'",
            "cd x && /bin/waitfold --db x run --name $N --withhold V -- rm --a=b ~/* \"c d\" >log &",
            "waitfold wait --job rm; X=/waitfold waitfold run rm --a=b ~/* 'c d'",
            "echo \"$(waitfold run rm --a=b ~/* 'c d')\"",
            "bash -lc \"waitfold run rm --a=b ~/* 'c d'\"",
            "cat <<'EOF'\nit's waitfold run x\nEOF\nwaitfold run rm --a=b ~/* 'c d'",
        ] {
            assert_eq!(lines(line), ["rm --a=b ~/* 'c d'"], "{line}");
        }
        assert_eq!(lines("waitfold run waitfold run for x"), ["waitfold run for x", "'for' x"]);
        assert!(lines("echo waitfold run x; git commit -m 'waitfold run x'; waitfold run").is_empty());
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn a_line_is_always_one_command_with_the_same_words(tail in r#"[ab=~*$'"\\`;&|()<>#{}! \n]{0,16}"#) {
            for command in commands(&format!("waitfold run {tail}")) {
                let again: Vec<_> = split(&command.line()).into_iter().map(Wrapped).collect();
                prop_assert_eq!(again.iter().map(Wrapped::argv).collect::<Vec<_>>(), [command.argv()]);
            }
        }
    }
}
