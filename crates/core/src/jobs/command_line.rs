//! Finds the `waitfold run` commands in a line that an agent gives its shell.

use std::mem;

use super::CommandHash;
use crate::redact;

/// Options, of `waitfold` or of `run`, whose value is the next word.
const TAKES_VALUE: [&str; 3] = ["--db", "--provider", "--name"];
const DEEPEST_SHELL: usize = 3;

#[derive(Debug, PartialEq)]
pub struct PlannedRun {
    pub name: String,
    /// Nothing if the shell has yet to expand a word.
    pub command: Option<CommandHash>,
}

#[derive(Default)]
struct Word {
    text: String,
    is_expanded: bool,
}

#[derive(Default)]
struct Splitter {
    commands: Vec<Vec<Word>>,
    words: Vec<Word>,
    word: Option<Word>,
    /// The next word is the target of a redirection.
    is_redirecting: bool,
}

impl Splitter {
    fn word(&mut self) -> &mut Word {
        self.word.get_or_insert_default()
    }

    fn end_word(&mut self) {
        if let Some(word) = self.word.take()
            && !mem::take(&mut self.is_redirecting)
        {
            self.words.push(word);
        }
    }

    fn end_command(&mut self) {
        self.end_word();
        self.commands.push(mem::take(&mut self.words));
    }

    fn start_redirection(&mut self) {
        // As the 2 of `2>file`.
        self.word.take_if(|word| word.text.parse::<u8>().is_ok());
        self.end_word();
        self.is_redirecting = true;
    }
}

/// The words of each simple command, without quotes, comments and redirections.
fn split(line: &str) -> Vec<Vec<Word>> {
    let mut splitter = Splitter::default();
    let mut quote = None;
    let mut letters = line.chars().peekable();
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (Some(open), _) if open == letter => quote = None,
            (Some('\''), _) => splitter.word().text.push(letter),
            (_, '\\') => {
                if let Some(escaped) = letters.next().filter(|escaped| *escaped != '\n') {
                    splitter.word().is_expanded |= quote.is_some();
                    splitter.word().text.push(escaped);
                }
            }
            (_, '$' | '`') | (None, '*' | '?' | '[' | '{' | '~') => {
                splitter.word().is_expanded = true;
                splitter.word().text.push(letter);
            }
            (None, '\'' | '"') => {
                splitter.word();
                quote = Some(letter);
            }
            (None, '#') if splitter.word.is_none() => while letters.next_if(|next| *next != '\n').is_some() {},
            (None, '<' | '>') => {
                splitter.start_redirection();
                letters.next_if_eq(&'&');
            }
            (None, ';' | '&' | '|' | '(' | ')' | '\n') => splitter.end_command(),
            (None, ' ' | '\t' | '\r') => splitter.end_word(),
            _ => splitter.word().text.push(letter),
        }
    }
    splitter.end_command();
    splitter.commands
}

/// As [`split`], for a reader that does not care which words the shell would expand.
pub(crate) fn simple_commands(line: &str) -> Vec<Vec<String>> {
    split(line).into_iter().map(|words| words.into_iter().map(|word| word.text).collect()).collect()
}

/// Takes the leading options off `words`, and gives the value of `--name` among them.
fn take_options(words: &mut &[Word]) -> Option<Word> {
    let mut name = None;
    while let Some(option) = words.first().filter(|word| word.text.starts_with('-')) {
        *words = &words[1..];
        if option.text == "--" {
            break;
        }
        if let Some(text) = option.text.strip_prefix("--name=") {
            name = Some(Word { text: text.into(), is_expanded: option.is_expanded });
        } else if TAKES_VALUE.contains(&option.text.as_str())
            && let Some(value) = words.split_off_first()
            && option.text == "--name"
        {
            name = Some(Word { text: value.text.clone(), is_expanded: value.is_expanded });
        }
    }
    name
}

fn planned_run(mut words: &[Word]) -> Option<PlannedRun> {
    let name = take_options(&mut words);
    if name.as_ref().unwrap_or(words.first()?).is_expanded {
        return None;
    }
    let argv: Vec<_> = words.iter().map(|word| word.text.clone()).collect();
    Some(PlannedRun {
        name: name.map_or_else(|| redact::program(&argv), |name| name.text),
        command: words.iter().all(|word| !word.is_expanded).then(|| CommandHash::of(&argv)),
    })
}

fn is_waitfold(word: &Word) -> bool {
    matches!(word.text.rsplit(['/', '\\']).next(), Some("waitfold" | "waitfold.exe"))
}

#[derive(Default)]
struct Finder {
    runs: Vec<PlannedRun>,
    /// The words of the waits so far. A wait must not be held up by a start that comes only after it.
    awaited: Vec<String>,
}

impl Finder {
    fn search(&mut self, line: &str, depth: usize) {
        for words in split(line) {
            if words.first().is_some_and(|program| ["echo", "printf"].contains(&program.text.as_str())) {
                continue;
            }
            let Some(position) = words.iter().position(is_waitfold) else {
                let is_script = |pair: &&[Word]| ["-c", "-lc", "-ec"].contains(&pair[0].text.as_str());
                if let Some(pair) = words.windows(2).find(is_script).filter(|_| depth < DEEPEST_SHELL) {
                    self.search(&pair[1].text, depth + 1);
                }
                continue;
            };
            let mut rest = &words[position + 1..];
            take_options(&mut rest);
            match rest.split_off_first().map(|verb| verb.text.as_str()) {
                Some("run") => self.runs.extend(planned_run(rest).filter(|run| !self.awaited.contains(&run.name))),
                Some("wait") => self.awaited.extend(rest.iter().map(|word| word.text.replace("--job=", ""))),
                _ => {}
            }
        }
    }
}

/// The runs that `line` would start, as far as their names can be told without running it.
pub fn planned_runs(line: &str) -> Vec<PlannedRun> {
    let mut finder = Finder::default();
    if line.contains("waitfold") {
        finder.search(line, 0);
    }
    finder.runs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_found_however_the_line_is_written() {
        let command = Some(CommandHash::of(&["npm".into(), "a b".into()]));
        for line in [
            "waitfold run --name t -- npm 'a b'",
            "npm ci&&/bin/waitfold --db x run --detach --name=t npm \"a b\" >log 2>&1 &",
            "(sleep 6; CI=1 timeout 9 waitfold run --name 't' \\\n npm a\\ b) # waitfold run x",
            "bash -lc \"waitfold run --name t npm 'a b'\" | tail",
            "waitfold run --name t npm 'a b'; waitfold wait --job t; waitfold run --name t true",
        ] {
            assert_eq!(planned_runs(line), [PlannedRun { name: "t".into(), command }], "{line}");
        }
        assert_eq!(planned_runs("waitfold run ./make $X"), [PlannedRun { name: "make".into(), command: None }]);
    }

    #[test]
    fn text_about_a_run_is_no_run() {
        for line in
            ["echo waitfold run x", "git commit -m 'waitfold run x'", "waitfold run --name $N x", "waitfold run"]
        {
            assert_eq!(planned_runs(line), [], "{line}");
        }
    }
}
