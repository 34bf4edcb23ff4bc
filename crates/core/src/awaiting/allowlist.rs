//! The programs that `await` runs without permission, because they only read.

use crate::argv::{has_short_option, program_name};
use crate::{Error, Result, text};

pub const SYSTEM_PROGRAMS: [&str; 12] =
    ["cat", "echo", "false", "file", "grep", "head", "ls", "pwd", "stat", "tail", "true", "wc"];
pub const CODING_TOOLS: [&str; 9] =
    ["ct-check", "ct-deps", "ct-each", "ct-json", "ct-outline", "ct-search", "ct-test", "ct-tree", "ct-view"];

/// Refuses `argv` unless it only reads. `require_real` refuses a program that merely has a listed name.
pub fn judge(argv: &[String], require_real: &dyn Fn(&str) -> Result<()>) -> Result<()> {
    let name = program_name(argv);
    if !SYSTEM_PROGRAMS.contains(&name) && !CODING_TOOLS.contains(&name) {
        return Err(Error::new(format_args!(
            "{:?} is not a read-only probe (see --list-allowed)",
            text::head(name, 80)
        )));
    }
    if let Some(flag) = argv[1..].iter().find(|word| does_more_than_read(name, word)) {
        return Err(Error::new(format_args!("{name} {} does more than read", text::head(flag, 80))));
    }
    require_real(&argv[0])?;
    inner_commands(name, &argv[1..])?.iter().try_for_each(|inner| judge(inner, require_real))
}

fn does_more_than_read(name: &str, word: &str) -> bool {
    // A long option may be cut short.
    let given = word.split('=').next().filter(|given| given.len() > 2).unwrap_or(" ");
    let is_one_of = |options: &[&str]| options.iter().any(|option| option.starts_with(given));
    match name {
        // These write a compiled magic file, set a file's times, or run decompressors.
        "file" => {
            has_short_option(word, "CpzZ", "eFfmP")
                || is_one_of(&["--compile", "--preserve-date", "--uncompress-noreport"])
        }
        "ct-each" => is_one_of(&["--mutating"]),
        _ => false,
    }
}

/// The commands that this program would run, which must be read-only too.
fn inner_commands(name: &str, words: &[String]) -> Result<Vec<Vec<String>>> {
    let (options, passed_on) = match words.iter().position(|word| word == "--") {
        Some(dashes) => (&words[..dashes], &words[dashes + 1..]),
        None => (words, &[][..]),
    };
    match name {
        "ct-test" => {
            let program = |(at, word): (usize, &String)| match word.strip_prefix("--cmd")? {
                "" => options.get(at + 1).cloned(),
                rest => rest.strip_prefix('=').map(Into::into),
            };
            let programs = options.iter().enumerate().filter_map(program);
            Ok(programs.map(|program| [&[program], passed_on].concat()).collect())
        }
        "ct-each" => {
            let has_judged_flags = ["file", "ct-each", "ct-test"].contains(&program_name(passed_on));
            if has_judged_flags && passed_on.iter().any(|word| word.contains("{ITEM}")) {
                return Err(Error::new(format_args!("an item of ct-each could be any flag of {}", passed_on[0])));
            }
            Ok(vec![passed_on.into()])
        }
        _ => Ok(Vec::new()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ensure;

    fn is_allowed(line: &str) -> bool {
        let argv: Vec<String> = line.split(' ').map(Into::into).collect();
        judge(&argv, &|program| ensure(!program.starts_with('.'), "", "is not the real one")).is_ok()
    }

    #[test]
    fn one_rule_holds_at_every_depth() {
        for line in [
            "/bin/cat a",
            "grep -C 2 a b",
            "file -b -mCustom -- a",
            "ct-deps --json",
            "ct-test --cmd cat -- a",
            "ct-each --items a -- grep x {ITEM}",
        ] {
            assert!(is_allowed(line), "{line}");
        }
        for line in [
            "sleep 1",
            "./cat a",
            "file -C -m m",
            "file a -bC",
            "file --comp",
            "file --uncompress a",
            "ct-await",
            "ct-test --cmd ct-await",
            "ct-test --cmd=./cat",
            "ct-test --cmd file -- -C",
            "ct-each --mutating -- cat",
            "ct-each --items a -- ct-test --cmd waitfold",
            "ct-each --items=-C -- file {ITEM}",
            "ct-each --items a",
        ] {
            assert!(!is_allowed(line), "{line}");
        }
    }
}
