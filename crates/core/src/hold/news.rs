//! Which output of a running command a model may want to act on. A false alarm costs one request.

const WORDS: [&str; 9] =
    ["ready", "listening", "serving", "localhost", "error", "fail", "failed", "panicked", "traceback"];

/// Whether `output` ends a silence, asks something, or has a word of note that the `previous` output lacked.
pub fn is_news(output: &str, previous: &str) -> bool {
    let ends_silence = previous.trim().is_empty() && !output.trim().is_empty();
    // A progress bar leaves its line open every time.
    let may_ask = is_question(output) || (!open_line(output).is_empty() && open_line(previous).is_empty());
    ends_silence || may_ask || WORDS.iter().any(|word| has_word(output, word) && !has_word(previous, word))
}

/// The text after the last line break.
fn open_line(output: &str) -> &str {
    output.rsplit('\n').next().unwrap_or_default().trim_end()
}

fn has_word(text: &str, word: &str) -> bool {
    text.split(|letter: char| !letter.is_alphanumeric()).any(|found| found.eq_ignore_ascii_case(word))
}

fn is_question(output: &str) -> bool {
    let last_line = output.trim_end().rsplit('\n').next().unwrap_or_default();
    open_line(output).ends_with([':', '>']) || last_line.ends_with('?') || last_line.to_lowercase().contains("y/n")
}
