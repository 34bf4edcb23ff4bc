//! Finds the `waitfold run` commands in a line that an agent gives its shell.

use super::CommandHash;
use super::shell_words::{Word, split};
use crate::redact;

/// Options, of `waitfold` or of `run`, whose value is the next word.
const TAKES_VALUE: [&str; 8] =
    ["--id", "--overlays", "--timeout", "--db", "--provider", "--subagent", "--name", "--withhold"];
pub(super) const DEEPEST_SHELL: usize = 3;

#[derive(Debug, PartialEq)]
pub struct PlannedRun {
    pub name: String,
    /// Nothing if the shell has yet to expand a word.
    pub command: Option<CommandHash>,
    /// The line goes on to wait for it.
    pub is_awaited: bool,
    /// It is in a loop, and so may be started many times.
    pub repeats: bool,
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
        repeats: false,
    })
}

pub(super) fn is_waitfold(word: &Word) -> bool {
    matches!(word.text.rsplit(['/', '\\']).next(), Some("waitfold" | "waitfold.exe"))
}

pub(super) fn only_prints(words: &[Word]) -> bool {
    words.first().is_some_and(|program| ["echo", "printf"].contains(&program.text.as_str()))
}

/// The script of a command such as `sh -c SCRIPT` or `eval SCRIPT`.
pub(super) fn script(words: &[Word]) -> Option<&str> {
    let gives_script = |option: &str| {
        let others = option.strip_prefix('-').and_then(|letters| letters.strip_suffix('c'));
        others.is_some_and(|others| others.chars().all(|letter| "eilux".contains(letter)))
    };
    let is_script = |pair: &&[Word]| pair[0].text == "eval" || gives_script(&pair[0].text);
    words.windows(2).find(is_script).map(|pair| pair[1].text.as_str())
}

#[derive(Default)]
struct Finder {
    runs: Vec<PlannedRun>,
    /// The words of the waits so far. A wait must not be held up by a start that comes only after it.
    awaited: Vec<String>,
    /// How many loops are open.
    loops: usize,
}

impl Finder {
    fn search(&mut self, line: &str, depth: usize) {
        for words in split(line).commands {
            match words.first().map(|word| word.text.as_str()) {
                Some("do") => self.loops += 1,
                Some("done") => self.loops = self.loops.saturating_sub(1),
                _ => {}
            }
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
                Some("run") => {
                    let run = planned_run(rest).filter(|run| !self.awaited.contains(&run.name));
                    self.runs.extend(run.map(|run| PlannedRun { repeats: self.loops > 0, ..run }));
                }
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
            assert_eq!(
                planned_runs(line),
                [PlannedRun { name: "t".into(), command, is_awaited, repeats: false }],
                "{line}"
            );
        }
        assert_eq!(
            planned_runs("waitfold run ./make $X"),
            [PlannedRun { name: "make".into(), command: None, is_awaited: false, repeats: false }]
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
