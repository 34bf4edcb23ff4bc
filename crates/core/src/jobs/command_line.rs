//! Finds the `waitfold run` commands in a line that an agent gives its shell.

use std::iter::Peekable;
use std::mem;
use std::str::Chars;

use super::CommandHash;
use crate::redact;

/// Options, of `waitfold` or of `run`, whose value is the next word.
const TAKES_VALUE: [&str; 5] = ["--db", "--provider", "--subagent", "--name", "--withhold"];
pub(super) const DEEPEST_SHELL: usize = 3;

#[derive(Debug, PartialEq)]
pub struct PlannedRun {
    pub name: String,
    /// Nothing if the shell has yet to expand a word.
    pub command: Option<CommandHash>,
    /// The line goes on to wait for it.
    pub is_awaited: bool,
}

#[derive(Clone, Default)]
pub(super) struct Word {
    pub text: String,
    pub is_expanded: bool,
}

#[derive(Default)]
struct Splitter {
    commands: Vec<Vec<Word>>,
    words: Vec<Word>,
    word: Option<Word>,
    /// The next word is the target of a redirection.
    is_redirecting: bool,
    /// The next word ends a here-document.
    is_opening_document: bool,
    /// The words that end the here-documents of this line.
    documents: Vec<String>,
}

impl Splitter {
    fn word(&mut self) -> &mut Word {
        self.word.get_or_insert_default()
    }

    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        if mem::take(&mut self.is_opening_document) {
            self.documents.push(word.text);
        } else if !self.is_redirecting {
            self.words.push(word);
        }
        self.is_redirecting = false;
    }

    fn end_command(&mut self) {
        self.end_word();
        self.commands.push(mem::take(&mut self.words));
    }

    fn skip_documents(&mut self, letters: &mut Peekable<Chars<'_>>) {
        for end in mem::take(&mut self.documents) {
            while letters.peek().is_some() {
                let line: String = letters.by_ref().take_while(|letter| *letter != '\n').collect();
                if line.trim() == end {
                    break;
                }
            }
        }
    }

    fn start_redirection(&mut self) {
        // As the 2 of `2>file`.
        self.word.take_if(|word| word.text.parse::<u8>().is_ok());
        self.end_word();
        self.is_redirecting = true;
    }
}

/// The words of each simple command, without quotes, comments and redirections.
pub(super) fn split(line: &str) -> Vec<Vec<Word>> {
    let mut splitter = Splitter::default();
    let mut quote = None;
    // For each open parenthesis, the quote that it stands in.
    let mut outer_quotes = Vec::new();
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
            (Some(_), '$') | (None, '(') if letter == '(' || letters.next_if_eq(&'(').is_some() => {
                if letter == '$' {
                    splitter.word().is_expanded = true;
                }
                splitter.end_command();
                outer_quotes.push(quote.take());
            }
            (None, ')') => {
                splitter.end_command();
                quote = outer_quotes.pop().flatten();
            }
            (None, '\n') => {
                splitter.end_command();
                splitter.skip_documents(&mut letters);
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
                if letter == '<' && letters.next_if_eq(&'<').is_some() && letters.next_if_eq(&'<').is_none() {
                    letters.next_if_eq(&'-');
                    splitter.is_opening_document = true;
                }
                letters.next_if_eq(&'&');
            }
            (None, ';' | '&' | '|') => splitter.end_command(),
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
pub(super) fn take_options(words: &mut &[Word]) -> Option<Word> {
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
        is_awaited: false,
    })
}

pub(super) fn is_waitfold(word: &Word) -> bool {
    matches!(word.text.rsplit(['/', '\\']).next(), Some("waitfold" | "waitfold.exe"))
}

pub(super) fn only_prints(words: &[Word]) -> bool {
    words.first().is_some_and(|program| ["echo", "printf"].contains(&program.text.as_str()))
}

/// The script of a command such as `sh -c SCRIPT`.
pub(super) fn script(words: &[Word]) -> Option<&str> {
    let is_script = |pair: &&[Word]| ["-c", "-lc", "-ec"].contains(&pair[0].text.as_str());
    words.windows(2).find(is_script).map(|pair| pair[1].text.as_str())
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
            if only_prints(&words) {
                continue;
            }
            let Some(position) = words.iter().position(is_waitfold) else {
                if let Some(script) = script(&words).filter(|_| depth < DEEPEST_SHELL) {
                    self.search(script, depth + 1);
                }
                continue;
            };
            let mut rest = &words[position + 1..];
            take_options(&mut rest);
            match rest.split_off_first().map(|verb| verb.text.as_str()) {
                Some("run") => self.runs.extend(planned_run(rest).filter(|run| !self.awaited.contains(&run.name))),
                Some("wait") => {
                    self.awaited.extend(rest.iter().map(|word| word.text.replace("--job=", "")));
                    for run in &mut self.runs {
                        run.is_awaited = self.awaited.contains(&run.name);
                    }
                }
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
            "cat >x <<'END'\ndon't\nwaitfold run x\nEND\nid=\"$(waitfold run --name t npm 'a b')\"",
            "waitfold run --name t npm 'a b'; waitfold wait --job t; waitfold run --name t true",
        ] {
            let is_awaited = line.contains(" wait ");
            assert_eq!(planned_runs(line), [PlannedRun { name: "t".into(), command, is_awaited }], "{line}");
        }
        assert_eq!(
            planned_runs("waitfold run ./make $X"),
            [PlannedRun { name: "make".into(), command: None, is_awaited: false }]
        );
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
