//! Reading the words of a command.

/// The name of the program that `argv` runs, without its folder.
pub fn program_name(argv: &[String]) -> &str {
    argv.first().and_then(|program| program.rsplit(std::path::is_separator).next()).unwrap_or_default()
}

/// Whether `word` is a group of short options that includes one of `letters`. An option in `valued` takes the rest of
/// the word as its value.
pub fn has_short_option(word: &str, letters: &str, valued: &str) -> bool {
    let group = word.strip_prefix('-').filter(|group| !group.starts_with('-')).unwrap_or_default();
    group.chars().take_while(|letter| !valued.contains(*letter)).any(|letter| letters.contains(letter))
}
