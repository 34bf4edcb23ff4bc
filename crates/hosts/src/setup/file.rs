//! One file of a host's set-up: what installing and removing do to it.

use std::path::{Path, PathBuf};

use serde_json::Value;
use waitfold_core::error::Context;
use waitfold_core::{Error, Result};
use waitfold_sys::paths;
use waitfold_sys::trace::Trace;

use super::changes::{self, Changes};
use super::parts::{History, Part, Problem};
use super::{Format, Launch, exclude};

/// The backup of a file from before we first changed it. A config without this backup, or with
/// [`ABSENT`] in it, is one that we created.
const ORIGINAL: &str = "waitfold-backup";
/// The backup of a file from before our latest update.
const PREVIOUS: &str = "waitfold-previous";
pub(super) const BACKUPS: [&str; 2] = [ORIGINAL, PREVIOUS];
/// The backup of a config that did not exist, where only a backup can show that we have changed it.
const ABSENT: &str = "{\"waitfold\": \"there was no such file before set-up\"}\n";

pub enum File {
    /// A file that is entirely ours, such as a skill or a plugin. Its text must contain "waitfold".
    Whole { path: PathBuf, text: String },
    /// A file of the user's, with parts of ours in it.
    Config { path: PathBuf, format: Format, parts: Vec<Box<dyn Part>> },
}

/// The value of the config at `path`, which is empty if there is none.
pub fn load(path: &Path, format: Format) -> Result<Value> {
    format.parse(&changes::read(path)?.unwrap_or_default()).context(|| path.display())
}

impl File {
    pub fn path(&self) -> &Path {
        let (Self::Whole { path, .. } | Self::Config { path, .. }) = self;
        path
    }

    fn backup(&self, kind: &str) -> PathBuf {
        paths::real(self.path()).with_added_extension(kind)
    }

    fn original(&self, format: Format) -> Option<(String, Value)> {
        let text = self.original_text().filter(|text| text != ABSENT)?;
        format.parse(&text).ok().map(|value| (text, value))
    }

    fn original_text(&self) -> Option<String> {
        changes::read(&self.backup(ORIGINAL)).or_trace("read a backup")?
    }

    fn is_anonymous(&self) -> bool {
        matches!(self, Self::Config { parts, .. } if parts.iter().all(|part| part.is_anonymous()))
    }

    fn holds_ours(&self, config: &Value, parts: &[Box<dyn Part>], launch: Option<&Launch>) -> bool {
        if self.is_anonymous() {
            return self.original_text().is_some();
        }
        let mut rest = config.clone();
        parts.iter().for_each(|part| part.take(&mut rest, &History { original: config, launch }));
        rest != *config
    }

    pub fn launch(&self) -> Option<Launch> {
        let Self::Config { path, format, parts } = self else { return None };
        let config = load(path, *format).ok()?;
        parts.iter().find_map(|part| part.launch(&config))
    }

    /// Whether the file has anything of ours. A file that cannot be parsed counts if it mentions waitfold.
    pub fn is_installed(&self) -> bool {
        let Ok(Some(text)) = changes::read(self.path()) else { return false };
        match self {
            Self::Whole { .. } => self.may_replace(&text),
            Self::Config { format, parts, .. } => {
                format.parse(&text).map_or(text.contains("waitfold"), |config| self.holds_ours(&config, parts, None))
            }
        }
    }

    /// A link in a cloned project could lead to any file of the user's.
    fn may_replace(&self, text: &str) -> bool {
        paths::real(self.path()).file_name() == self.path().file_name()
            && (text.is_empty() || text.contains("waitfold"))
    }

    /// The text that the file would have with only our parts in it.
    pub fn own_text(&self) -> Result<String> {
        match self {
            Self::Whole { text, .. } => Ok(text.clone()),
            Self::Config { format, parts, .. } => {
                let mut config = format.parse("")?;
                let history = History { original: &Value::Null, launch: None };
                parts.iter().try_for_each(|part| part.add(&mut config, &history))?;
                format.rewrite("", &config)
            }
        }
    }

    /// The problems that `install` would fix.
    pub fn problems(&self, launch: Option<&Launch>) -> Result<Vec<Problem>> {
        match self {
            Self::Whole { path, text } => {
                let is_current = changes::read(path)?.as_ref() == Some(text);
                Ok(if is_current { Vec::new() } else { vec![("config", "it is missing or out of date")] })
            }
            Self::Config { path, format, parts } => {
                let mut config = load(path, *format)?;
                let mut problems = Vec::new();
                for part in parts {
                    let before = config.clone();
                    part.add(&mut config, &History { original: &before, launch }).context(|| path.display())?;
                    problems.extend((config != before).then(|| part.problem()));
                }
                Ok(problems)
            }
        }
    }

    pub fn install(&self, launch: Option<&Launch>, changes: &mut Changes) -> Result<()> {
        let (path, before) = (self.path(), changes.read(self.path())?);
        let old = before.as_deref().unwrap_or_default();
        let (after, backup) = match self {
            Self::Whole { text, .. } if self.may_replace(old) => (text.clone(), PREVIOUS),
            Self::Whole { .. } => {
                return Err(Error::new(format_args!("{} is not ours to replace: move it away", path.display())));
            }
            Self::Config { format, parts, .. } => {
                let config = format.parse(old).context(|| path.display())?;
                let is_update = self.holds_ours(&config, parts, launch);
                let original = if is_update { self.original(*format).unwrap_or_default().1 } else { config.clone() };
                let history = History { original: &original, launch };
                let mut wanted = config.clone();
                parts.iter().try_for_each(|part| part.add(&mut wanted, &history)).context(|| path.display())?;
                clear_emptied(&mut wanted, &config, &original);
                if before.is_none() && wanted == config {
                    return Ok(());
                }
                if before.is_none() && self.is_anonymous() && !is_update {
                    exclude::hide(&self.backup(ORIGINAL), changes)?;
                    changes.back_up(self.backup(ORIGINAL), Some(ABSENT.into()));
                }
                (format.rewrite(old, &wanted).context(|| path.display())?, if is_update { PREVIOUS } else { ORIGINAL })
            }
        };
        if before.as_ref().is_some_and(|before| *before != after) && !changes.touches(path) {
            exclude::hide(&self.backup(backup), changes)?;
            changes.back_up(self.backup(backup), before);
        }
        changes.write(path, Some(after))
    }

    pub fn remove(&self, launch: Option<&Launch>, changes: &mut Changes) -> Result<()> {
        let path = self.path();
        let Some(before) = changes.read(path)? else { return Ok(()) };
        let after = match self {
            Self::Whole { .. } if !self.may_replace(&before) => return Ok(()),
            Self::Whole { text, .. } => {
                // Back up the old text, which may hold the user's edits.
                changes.back_up(self.backup(PREVIOUS), (before != *text).then_some(before));
                None
            }
            Self::Config { format, parts, .. } => {
                let config = format.parse(&before).context(|| path.display())?;
                if !self.holds_ours(&config, parts, launch) {
                    return Ok(());
                }
                self.without_ours(&before, &config, launch).context(|| path.display())?
            }
        };
        // Delete the original backup last: it is all that a killed removal needs in order to be repeated.
        changes.back_up(self.backup(PREVIOUS), None);
        changes.write(path, after)?;
        changes.back_up(self.backup(ORIGINAL), None);
        changes.vacated.extend(paths::real(path).parent().map(Into::into));
        Ok(())
    }

    /// A killed set-up or removal can leave a backup beside a config that holds nothing of ours. The backup of a config
    /// that is missing or damaged stays, since it may be the only good copy.
    pub fn remove_unused_backup(&self, changes: &mut Changes) {
        if !self.path().exists() && self.original_text().is_some_and(|text| text == ABSENT) {
            changes.back_up(self.backup(ORIGINAL), None);
            changes.vacated.extend(paths::real(self.path()).parent().map(Into::into));
        }
        if let Self::Config { path, format, .. } = self
            && path.exists()
            && load(path, *format).is_ok()
            && !self.is_installed()
        {
            changes.back_up(self.backup(ORIGINAL), None);
        }
    }

    /// The text with our parts removed, or `None` if the file can be deleted.
    fn without_ours(&self, text: &str, config: &Value, launch: Option<&Launch>) -> Result<Option<String>> {
        let Self::Config { format, parts, .. } = self else { return Ok(None) };
        let (original_text, original) = self.original(*format).unzip();
        let original = original.unwrap_or_default();
        let mut wanted = config.clone();
        parts.iter().rev().for_each(|part| part.take(&mut wanted, &History { original: &original, launch }));
        clear_emptied(&mut wanted, config, &original);

        let is_all_our_doing = |old: &String| format.rewrite(old, config).is_ok_and(|installed| installed == text);
        if wanted == original && original_text.as_ref().is_some_and(is_all_our_doing) {
            return Ok(original_text);
        }
        let after = format.rewrite(text, &wanted)?;
        let is_empty = after.chars().all(|c| c.is_whitespace() || "{}[]".contains(c));
        Ok((original_text.is_some() || !is_empty).then_some(after))
    }
}

/// Drops the objects and lists that an edit has emptied, unless the user had them before us.
fn clear_emptied(edited: &mut Value, before: &Value, original: &Value) {
    let Some(fields) = edited.as_object_mut() else { return };
    fields.retain(|name, value| {
        if *value == before[name] {
            return true;
        }
        clear_emptied(value, &before[name], &original[name]);
        let is_empty =
            value.as_object().is_some_and(|fields| fields.is_empty()) || value.as_array().is_some_and(Vec::is_empty);
        if is_empty && let Some(theirs) = original.get(name).filter(|theirs| theirs.is_null()) {
            value.clone_from(theirs);
        }
        !is_empty || original.get(name).is_some()
    });
}
