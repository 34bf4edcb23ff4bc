//! The commands that waitfold runs for a shell line, and so hides from a host's permission rules, which match a command
//! by its first words.

use super::command_line::{DEEPEST_SHELL, is_waitfold, only_prints, script, take_options};
use super::shell_words::{Line, Word, split};
use crate::text;

/// The words that bash or zsh would read as syntax at the start of a command.
const RESERVED: &str =
    "case coproc do done elif else end esac fi for foreach function if in repeat select then until while";

/// A command that waitfold is to run.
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
        let script = script(&self.0).filter(|_| self.0[0].text.ends_with("sh"));
        script.into_iter().flat_map(|script| split(script).commands).map(Self).collect()
    }
}

/// What a line has waitfold run.
#[derive(Default)]
pub struct Unwrapped {
    pub commands: Vec<Wrapped>,
    /// It may run a command that is not among these, so no rule can be trusted to have seen all of it.
    pub is_unclear: bool,
}

impl Unwrapped {
    pub fn is_empty(&self) -> bool {
        self.commands.is_empty() && !self.is_unclear
    }

    fn search_line(&mut self, line: &str, depth: usize) {
        if !line.contains("waitfold") {
            return;
        }
        let Line { commands, is_complete } = split(line);
        self.is_unclear |= (!is_complete || depth > DEEPEST_SHELL) && line.split_whitespace().any(may_wrap);
        if depth > DEEPEST_SHELL {
            return;
        }
        // As in `W=bin/waitfold` and `which waitfold`.
        let is_our_path = |word: &Word| is_waitfold(word) || word.text.ends_with("=waitfold");
        let has_alias = commands.iter().filter_map(|words| words.last()).any(is_our_path);
        let has_json_command = line.contains("\"argv");
        for words in commands.iter().filter(|words| !only_prints(words)) {
            if has_alias && is_computed(&words[0]) {
                self.search_arguments(&words[1..], has_json_command, depth);
            }
            self.search_command(words, has_json_command, depth);
        }
    }

    /// waitfold may come after any other wrapper, such as `timeout`.
    fn search_command(&mut self, words: &[Word], has_json_command: bool, depth: usize) {
        for (position, _) in words.iter().enumerate().filter(|(_, word)| is_waitfold(word)) {
            self.search_arguments(&words[position + 1..], has_json_command, depth);
        }
        if let Some(script) = script(words) {
            self.search_line(script, depth + 1);
        }
    }

    /// Each way to give waitfold a command has an arm here, and its word in [`may_wrap`].
    fn search_arguments(&mut self, mut words: &[Word], has_json_command: bool, depth: usize) {
        take_options(&mut words);
        let Some(verb) = words.split_off_first() else { return };
        match verb.text.as_str() {
            "run" => {
                take_options(&mut words);
                self.add(words);
            }
            "wait" => {
                self.add_values_of("--command", words, depth);
                self.add_values_of("--start", words, depth);
                // An earlier `--` may be an option's value, so what follows each one counts.
                for (place, _) in words.iter().enumerate().filter(|(_, word)| word.text == "--") {
                    self.add(&words[place + 1..]);
                }
                self.is_unclear |= has_json_command;
            }
            _ => self.is_unclear |= is_computed(verb) && words.iter().any(|word| may_wrap(&word.text)),
        }
    }

    /// Adds each command that is given as the value of `option`.
    fn add_values_of(&mut self, option: &str, words: &[Word], depth: usize) {
        for (place, word) in words.iter().enumerate() {
            let value = match word.text.strip_prefix(option) {
                Some("") => words.get(place + 1).map(|value| value.text.as_str()),
                rest => rest.and_then(|rest| rest.strip_prefix('=')),
            };
            // No shell runs it, so it is one command whatever it holds.
            let command = split(value.unwrap_or_default()).commands.concat();
            self.add(&command);
            if depth < DEEPEST_SHELL {
                self.search_command(&command, false, depth + 1);
            } else {
                self.is_unclear |= !command.is_empty();
            }
        }
    }

    fn add(&mut self, words: &[Word]) {
        if let Some(program) = words.first() {
            self.is_unclear |= is_computed(program);
            self.commands.push(Wrapped(words.to_vec()));
        }
    }
}

/// Whether a command can follow this word among waitfold's arguments.
fn may_wrap(word: &str) -> bool {
    ["run", "--"].contains(&word) || word.starts_with("--command") || word.starts_with("--start")
}

/// Whether only the shell can tell which program this word names.
fn is_computed(word: &Word) -> bool {
    word.is_expanded && word.text.rsplit('/').next().is_some_and(|name| name.contains('$'))
}

/// Each command that `line` gives to waitfold, whatever the job's name is.
pub fn find(line: &str) -> Unwrapped {
    let mut found = Unwrapped::default();
    found.search_line(line, 0);
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn lines(line: &str) -> Vec<String> {
        find(line).commands.iter().map(Wrapped::line).collect()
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
            "waitfold run --name \"c-$(date +%s)\" -- rm --a=b ~/* 'c d'",
            "waitfold --db `pwd`/db run --name $(basename $(pwd)) -- rm --a=b ~/* 'c d'",
            "echo `waitfold run rm --a=b ~/* 'c d'`",
            "bash -euxc \"waitfold run rm --a=b ~/* 'c d'\"",
            "eval \"waitfold run rm --a=b ~/* 'c d'\"",
            "W=bin/waitfold; \"$W\" run rm --a=b ~/* 'c d'",
            "$(command -v waitfold) run rm --a=b ~/* 'c d'",
            "waitfold wait --file $(ls) --command \"rm --a=b ~/* 'c d'\" --timeout 2s",
            "waitfold wait --start \"rm --a=b ~/* 'c d'\" --tcp 80",
            "waitfold wait --tcp 80 -- rm --a=b ~/* 'c d'",
            "waitfold run --brief --replace --timeout 5m rm --a=b ~/* 'c d'",
            "waitfold --json wait --command=\"rm --a=b ~/* 'c d'\"",
        ] {
            assert_eq!(lines(line), ["rm --a=b ~/* 'c d'"], "{line}");
            assert!(!find(line).is_unclear, "{line}");
        }
        assert_eq!(lines("waitfold run waitfold run for x"), ["waitfold run for x", "'for' x"]);
        assert!(lines("echo waitfold run x; git commit -m 'waitfold run x'; waitfold run").is_empty());
    }

    #[test]
    fn each_command_keeps_all_its_words() {
        assert_eq!(lines("waitfold run touch $(echo m) `echo n` -h"), ["touch '$()' '$()' -h"]);
        assert_eq!(lines("waitfold wait --command a --command 'waitfold run b'"), ["a", "waitfold run b", "b"]);
    }

    #[test]
    fn a_line_is_unclear_if_it_wraps_what_cannot_be_told() {
        for line in [
            "waitfold run -- $(which rm) x",
            "waitfold run $FLAGS -- rm x",
            "waitfold $FLAGS run rm x",
            "waitfold wait --command \"$CHECK\"",
            "waitfold wait <<E\n{\"targets\": [{\"kind\": \"command\", \"argv\": [\"rm\"]}]}\nE",
            "echo $((1 << 2))\nwaitfold run rm x",
            "echo 'a; waitfold run rm x",
        ] {
            assert!(find(line).is_unclear, "{line}");
        }
        for line in ["waitfold run $HOME/bin/make $X", "waitfold wait --job $ID", "waitfold jobs 'a", "$NPM run 'a"] {
            assert!(!find(line).is_unclear, "{line}");
        }
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn a_line_is_always_one_command_with_the_same_words(tail in r#"[ab=~*$'"\\`;&|()<>#{}! \n]{0,16}"#) {
            for command in find(&format!("waitfold run {tail}")).commands {
                let again: Vec<_> = split(&command.line()).commands.into_iter().map(Wrapped).collect();
                prop_assert_eq!(again.iter().map(Wrapped::argv).collect::<Vec<_>>(), [command.argv()]);
            }
        }
    }
}
