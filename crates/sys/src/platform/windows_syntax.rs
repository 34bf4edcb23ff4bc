//! How Windows spells paths and command lines. It makes no call, so its tests run on every system.

/// The usual form of a `\\?\` path, which users type and other programs accept. Nothing if that would name another file.
pub fn without_verbatim(path: &str) -> Option<String> {
    let rest = path.strip_prefix(r"\\?\")?;
    let usual = match rest.strip_prefix(r"UNC\") {
        Some(share) => format!(r"\\{share}"),
        None => rest.get(1..3).filter(|after| *after == r":\").map(|_| rest.into())?,
    };
    let is_altered = |name: &str| {
        let stem = name.split('.').next().unwrap_or_default().trim_end().to_ascii_uppercase();
        let is_port = matches!(stem.as_bytes(), [b'C', b'O', b'M', b'1'..=b'9'] | [b'L', b'P', b'T', b'1'..=b'9']);
        name.ends_with(['.', ' ']) || is_port || ["CON", "PRN", "AUX", "NUL"].contains(&stem.as_str())
    };
    (!usual.split('\\').any(is_altered)).then_some(usual)
}

/// `word` as PowerShell, cmd and Git Bash all read it with no quotes, if they can.
pub fn bare_word(word: &str) -> Option<String> {
    let word = word.replace('\\', "/");
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "_-./:~+".contains(c));
    (is_plain && !word.is_empty() && !word.starts_with('~')).then_some(word)
}

/// The arguments that a C program makes of a command line, and whether a quote was left open.
pub fn words(line: &str) -> (Vec<String>, bool) {
    let (mut words, mut word, mut is_quoted, mut backslashes) = (Vec::new(), None::<String>, false, 0);
    let mut characters = line.chars().peekable();
    while let Some(c) = characters.next() {
        match c {
            ' ' | '\t' if !is_quoted => words.extend(word.take()),
            '"' => {
                // Only before a quote do backslashes escape, each other and then the quote.
                let word = word.get_or_insert_default();
                word.truncate(word.len() - usize::div_ceil(backslashes, 2));
                if backslashes % 2 == 1 || (is_quoted && characters.next_if_eq(&'"').is_some()) {
                    word.push('"');
                } else {
                    is_quoted = !is_quoted;
                }
            }
            _ => word.get_or_insert_default().push(c),
        }
        backslashes = if c == '\\' { backslashes + 1 } else { 0 };
    }
    words.extend(word);
    (words, is_quoted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verbatim_prefix_goes_only_if_the_meaning_stays() {
        assert_eq!(without_verbatim(r"\\?\C:\Users\Ada\.git").unwrap(), r"C:\Users\Ada\.git");
        assert_eq!(without_verbatim(r"\\?\UNC\host\share\a").unwrap(), r"\\host\share\a");
        for kept in [r"C:\a", r"\\?\C:\a.\b", r"\\?\C:\nul.txt", r"\\?\C:\com1", r"\\?\Volume{1}\a"] {
            assert_eq!(without_verbatim(kept), None, "{kept}");
        }
    }

    #[test]
    fn a_bare_word_holds_nothing_that_a_shell_acts_on() {
        assert_eq!(bare_word(r"C:\PROGRA~1\Zoë\waitfold.exe").unwrap(), "C:/PROGRA~1/Zoë/waitfold.exe");
        for word in ["", "a b", "a&b", "%A%", "$a", "a;b", "a,b", "a'b", "a’b", "a`b", "a^b", "(a)", "@a", "~/a", "!a!"]
        {
            assert_eq!(bare_word(word), None, "{word}");
        }
    }

    #[test]
    fn a_command_line_is_split_as_a_c_program_does() {
        let cases: [(&str, &[&str]); 5] = [
            (r#""a b c"  d "" e"#, &["a b c", "d", "", "e"]),
            (r#""ab\"c" "\\" d"#, &[r#"ab"c"#, r"\", "d"]),
            (r#"a\\\b d"e f"g h"#, &[r"a\\\b", "de fg", "h"]),
            (r#"a\\\"b c"#, &[r#"a\"b"#, "c"]),
            (r#"a\\\\"b c" "d""e""#, &[r"a\\b c", r#"d"e"#]),
        ];
        for (line, expected) in cases {
            assert_eq!(words(line), (expected.iter().map(|word| word.to_string()).collect(), false), "{line}");
        }
        assert!(words(r#"a "b"#).1);
    }
}
