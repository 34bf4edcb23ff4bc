//! How programs are found and called on Windows, and what they expect around them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use waitfold_core::{Error, Result, text};
use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;

use super::{read_path, wide};
use crate::Env;
use crate::platform::windows_syntax::{self, bare_word};

/// Empty, so that no program is trusted by its folder. Windows' `find` and `sort` are not the allowlisted Unix
/// programs, and Git's ports read more options from any argument that starts with `@`.
pub const PROGRAM_FOLDERS: &[&str] = &[];
pub const DEFAULT_PATH: &str = "";
pub const PUBLIC_FOLDERS: &[&str] = &[r"C:\Windows\Temp", r"C:\Users\Public"];
pub const ESSENTIAL_VARIABLES: &[&str] = &["SystemRoot", "USERPROFILE", "TEMP"];
pub const VARIABLES_IGNORE_CASE: bool = true;
/// The standard library tries only `.exe`, so we search. It does quote a batch file's arguments safely.
pub const SEARCHES_AS_A_SHELL: bool = false;

/// The extensions that run without a shell's file associations.
const RUNNABLE: [&str; 4] = ["com", "exe", "bat", "cmd"];

pub fn temporary_folders(env: &Env) -> Vec<PathBuf> {
    ["TMP", "TEMP"].into_iter().filter_map(|name| env.path(name)).collect()
}

/// Tries the endings in `PATHEXT`. A file with none, such as the shell script beside `npm.cmd`, does not run.
pub fn program_at(path: PathBuf, env: &Env) -> Option<PathBuf> {
    let is_runnable = |ending: &OsStr| RUNNABLE.iter().any(|known| ending.eq_ignore_ascii_case(known));
    let endings = env.var("PATHEXT").map_or(RUNNABLE.join(";"), str::to_lowercase);
    let completed =
        endings.split(';').map(|ending| ending.trim_start_matches('.')).map(|ending| path.with_added_extension(ending));
    std::iter::once(path.clone())
        .chain(completed)
        .find(|path| path.extension().is_some_and(is_runnable) && path.is_file())
}

/// A host may pass the line to PowerShell, cmd or Git Bash, and no quoting means the same to all three. So it has none.
pub fn shell_line(words: &[&str]) -> Result<String> {
    let spell = |word: &&str| {
        bare_word(word).or_else(|| bare_word(with_short_folders(Path::new(word))?.to_str()?)).ok_or_else(|| {
            let word = text::printable(word);
            let advice = "use folders with no spaces or punctuation for the program, and for the store (--db)";
            Error::new(format_args!("no hook can name {word} on Windows: {advice}"))
        })
    };
    Ok(words.iter().map(spell).collect::<Result<Vec<_>>>()?.join(" "))
}

/// Uses short names, such as `PROGRA~1`, up to the last folder that would need quotes. Not every volume has them.
fn with_short_folders(path: &Path) -> Option<PathBuf> {
    let needs_one = |folder: &&Path| folder.file_name().is_some_and(|name| name.to_str().and_then(bare_word).is_none());
    let folder = path.ancestors().skip(1).find(needs_one)?;
    let long = wide(folder);
    // SAFETY: the path ends in a NUL, and `room` is the buffer's length.
    let short = read_path(|buffer, room| unsafe { GetShortPathNameW(long.as_ptr(), buffer, room) }).ok()?;
    Some(short.join(path.strip_prefix(folder).ok()?))
}

pub fn split_line(line: &str) -> Option<Vec<String>> {
    let (words, is_quote_open) = windows_syntax::words(line);
    (!is_quote_open).then_some(words)
}
