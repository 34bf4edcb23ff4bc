//! Whether some volume could take two paths for the same. A patch made here may be applied anywhere, so the rules of
//! all systems hold on each.

use icu_normalizer::DecomposingNormalizerBorrowed;

/// The names in `path`, each in a form that all its spellings share.
pub fn folded(path: &str) -> Vec<String> {
    path.split(['/', '\\']).map(fold).filter(|name| !name.is_empty()).collect()
}

fn fold(name: &str) -> String {
    let normalizer = DecomposingNormalizerBorrowed::new_nfkd();
    let visible: String = name.chars().filter(|letter| !is_ignorable(*letter)).collect();
    // Each case joins letters that the other keeps apart: lower case `ẞ` and `ß`, upper case `ı` and `i`.
    let upper = normalizer.normalize(&visible).to_lowercase().to_uppercase();
    let normal = normalizer.normalize(&upper);
    // Windows takes what follows a colon for a stream of the file, and drops dots and spaces at the end.
    let file = normal.split(':').next().unwrap_or_default();
    file.trim_end_matches(['.', ' ']).into()
}

/// Code points that HFS+, or ext4 with case folding, skips when it compares names.
fn is_ignorable(letter: char) -> bool {
    matches!(letter,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}'..='\u{1160}' | '\u{17b4}'..='\u{17b5}' | '\u{180b}'..='\u{180f}'
        | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}'
        | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fff8}' | '\u{1bca0}'..='\u{1bca3}'
        | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

/// Whether the names of `part` follow each other anywhere in `path`. Both are [`folded`].
pub fn contains(path: &[String], part: &[String]) -> bool {
    let is_same = |(name, wanted): (&String, &String)| name == wanted || is_short_for(name, wanted);
    !part.is_empty() && path.windows(part.len()).any(|names| names.iter().zip(part).all(is_same))
}

/// Whether Windows could give `long` the 8.3 name `short`, as it gives `.mcp.json` the name `MCP~1.JSO`.
fn is_short_for(short: &str, long: &str) -> bool {
    let (stem, extension) = split_extension(short);
    let Some((start, number)) = stem.rsplit_once('~') else { return false };
    if stem.len() > 8 || number.parse::<u32>().is_err() {
        return false;
    }
    let (long_stem, long_extension) = split_extension(long.trim_start_matches('.'));
    let long_stem = shortened(long_stem, 7 - number.len());
    // Once four names have the same start, the next get two letters and four digits of a hash.
    let hash = start.strip_prefix(&shortened(&long_stem, 2));
    let is_hashed = hash.is_some_and(|hash| hash.len() == 4 && hash.bytes().all(|digit| digit.is_ascii_hexdigit()));
    extension == shortened(long_extension, 3) && (start == long_stem || is_hashed)
}

fn split_extension(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or((name, ""))
}

/// The first `count` characters of `text` that an 8.3 name can hold.
fn shortened(text: &str, count: usize) -> String {
    let kept = text.chars().filter(|letter| letter.is_ascii() && !matches!(letter, '.' | ' '));
    kept.map(|letter| if "+,;=[]".contains(letter) { '_' } else { letter }).take(count).collect()
}
