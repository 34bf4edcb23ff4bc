//! Which output of a running command a model may want to act on. A false alarm costs one request.

const WORDS: [&str; 9] =
    ["ready", "listening", "serving", "localhost", "error", "fail", "failed", "panicked", "traceback"];

/// Whether `output` asks something, or has a word of note that the `previous` output lacked.
pub fn is_news(output: &str, previous: &str) -> bool {
    is_question(output) || WORDS.iter().any(|word| has_word(output, word) && !has_word(previous, word))
}

fn has_word(text: &str, word: &str) -> bool {
    text.split(|letter: char| !letter.is_alphanumeric()).any(|found| found.eq_ignore_ascii_case(word))
}

fn is_question(output: &str) -> bool {
    let open_line = output.rsplit('\n').next().unwrap_or_default().trim_end();
    let last_line = output.trim_end().rsplit('\n').next().unwrap_or_default();
    open_line.ends_with([':', '>']) || last_line.ends_with('?') || last_line.to_lowercase().contains("y/n")
}
