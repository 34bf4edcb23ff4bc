//! Splits a shell line into the words of its simple commands, without running it.

use std::iter::Peekable;
use std::mem;
use std::str::Chars;

/// Stands in a word for what a command substitution prints.
const SUBSTITUTION: &str = "$()";

type Letters<'a> = Peekable<Chars<'a>>;

#[derive(Clone, Default)]
pub(super) struct Word {
    pub text: String,
    pub is_expanded: bool,
}

pub(super) struct Line {
    /// In the order in which they begin, so a command comes before those that are substituted into it.
    pub commands: Vec<Vec<Word>>,
    /// Each quote, parenthesis and here-document was closed. If not, the shell may read the line in another way.
    pub is_complete: bool,
}

/// The command that is being read.
#[derive(Default)]
struct Command {
    words: Vec<Word>,
    word: Option<Word>,
    quote: Option<char>,
    /// The next word is the target of a redirection.
    is_redirecting: bool,
    /// The next word ends a here-document.
    is_opening_document: bool,
    /// Its place in the line, once a substitution has interrupted it.
    place: Option<usize>,
}

#[derive(Default)]
struct Splitter {
    commands: Vec<Vec<Word>>,
    current: Command,
    /// For each open parenthesis or backtick: the letter that closes it, and the command that then goes on.
    open: Vec<(char, Command)>,
    /// The words that end the here-documents of this line.
    documents: Vec<String>,
    has_endless_document: bool,
}

impl Splitter {
    fn word(&mut self) -> &mut Word {
        self.current.word.get_or_insert_default()
    }

    fn end_word(&mut self) {
        let Some(word) = self.current.word.take() else { return };
        if mem::take(&mut self.current.is_opening_document) {
            self.documents.push(word.text);
        } else if !self.current.is_redirecting {
            self.current.words.push(word);
        }
        self.current.is_redirecting = false;
    }

    fn end_command(&mut self) {
        self.end_word();
        let Command { words, place, .. } = mem::take(&mut self.current);
        match place {
            Some(place) => self.commands[place] = words,
            None => self.commands.push(words),
        }
    }

    fn open_substitution(&mut self, closer: char) {
        self.word().is_expanded = true;
        self.word().text.push_str(SUBSTITUTION);
        if self.current.place.is_none() {
            self.current.place = Some(self.commands.len());
            self.commands.push(Vec::new());
        }
        self.open.push((closer, mem::take(&mut self.current)));
    }

    fn is_closed_by(&self, letter: char) -> bool {
        self.open.last().is_some_and(|(closer, _)| *closer == letter)
    }

    fn close(&mut self) {
        self.end_command();
        self.current = self.open.pop().map(|(_, outer)| outer).unwrap_or_default();
    }

    fn skip_documents(&mut self, letters: &mut Letters<'_>) {
        for end in mem::take(&mut self.documents) {
            self.has_endless_document = true;
            while self.has_endless_document && letters.peek().is_some() {
                let line: String = letters.by_ref().take_while(|letter| *letter != '\n').collect();
                self.has_endless_document = line.trim() != end;
            }
        }
    }

    fn start_redirection(&mut self, letter: char, letters: &mut Letters<'_>) {
        // As the 2 of `2>file`.
        self.current.word.take_if(|word| word.text.parse::<u8>().is_ok());
        self.end_word();
        self.current.is_redirecting = true;
        if letter == '<' && letters.next_if_eq(&'<').is_some() && letters.next_if_eq(&'<').is_none() {
            letters.next_if_eq(&'-');
            self.current.is_opening_document = true;
        }
        letters.next_if_eq(&'&');
    }

    /// Reads the rest of `$'…'`, in which a backslash can escape a quote.
    fn read_escaped_text(&mut self, letters: &mut Letters<'_>) {
        let word = self.word();
        while let Some(letter) = letters.next().filter(|letter| *letter != '\'') {
            word.is_expanded |= letter == '\\';
            word.text.extend(match letter {
                '\\' => letters.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped }),
                _ => Some(letter),
            });
        }
    }

    fn read(&mut self, letter: char, letters: &mut Letters<'_>) {
        let quote = self.current.quote;
        match (quote, letter) {
            (Some(open), _) if open == letter => self.current.quote = None,
            (Some('\''), _) => self.word().text.push(letter),
            (_, '\\') => {
                if let Some(escaped) = letters.next().filter(|escaped| *escaped != '\n') {
                    self.word().is_expanded |= quote.is_some();
                    self.word().text.push(escaped);
                }
            }
            (None, ')' | '`') if self.is_closed_by(letter) => self.close(),
            (_, '`') => self.open_substitution('`'),
            (_, '$') | (None, '<' | '>') if letters.next_if_eq(&'(').is_some() => self.open_substitution(')'),
            (None, '$') if letters.next_if_eq(&'\'').is_some() => self.read_escaped_text(letters),
            (None, '(') => {
                self.end_command();
                self.open.push((')', Command::default()));
            }
            (None, '\n') => {
                self.end_command();
                self.skip_documents(letters);
            }
            (_, '$') | (None, '*' | '?' | '[' | '{' | '~') => {
                self.word().is_expanded = true;
                self.word().text.push(letter);
            }
            (None, '\'' | '"') => {
                self.word();
                self.current.quote = Some(letter);
            }
            (None, '#') if self.current.word.is_none() => while letters.next_if(|next| *next != '\n').is_some() {},
            (None, '<' | '>') => self.start_redirection(letter, letters),
            (None, ';' | '&' | '|' | ')') => self.end_command(),
            (None, ' ' | '\t' | '\r') => self.end_word(),
            _ => self.word().text.push(letter),
        }
    }
}

/// Quotes, comments and redirections are left out.
pub(super) fn split(line: &str) -> Line {
    let mut splitter = Splitter::default();
    let mut letters = line.chars().peekable();
    while let Some(letter) = letters.next() {
        splitter.read(letter, &mut letters);
    }
    let is_complete = splitter.current.quote.is_none() && splitter.open.is_empty() && !splitter.has_endless_document;
    while !splitter.open.is_empty() {
        splitter.close();
    }
    splitter.end_command();
    splitter.commands.retain(|words| !words.is_empty());
    Line { commands: splitter.commands, is_complete }
}

/// As [`split`], for a reader that does not care which words the shell would expand.
pub(crate) fn simple_commands(line: &str) -> Vec<Vec<String>> {
    split(line).commands.into_iter().map(|words| words.into_iter().map(|word| word.text).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_substitution_is_part_of_one_word_and_its_command_goes_on() {
        for (line, expected) in [
            ("a x-$(b c)-y d", "a,x-$()-y,d; b,c"),
            ("a \"x `b \"c\"` y\" d", "a,x $() y,d; b,c"),
            ("a $(b \"$(c)\" | d) <(e) >$(f) g", "a,$(),$(),g; b,$(); c; d; e; f"),
            ("a \"$(cat <<'E'\nit's )\nE\n)\" b", "a,$(),b; cat"),
            ("(a; b) && c $'it\\'s' '$(d)'", "a; b; c,it's,$(d)"),
        ] {
            let commands: Vec<_> = simple_commands(line).iter().map(|words| words.join(",")).collect();
            assert_eq!(commands.join("; "), expected, "{line}");
            assert!(split(line).is_complete, "{line}");
        }
    }
}
