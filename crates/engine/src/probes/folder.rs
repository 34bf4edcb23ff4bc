//! Tells whether anything in a folder has changed, at any depth.

use std::io;
use std::path::{Path, PathBuf};

use waitfold_sys::platform::{self, Stamp};

/// `own`, the stamp of `folder`, changed so that it stands for all that is in it too. Links are not followed. Nothing if
/// `should_stop` cut the walk short.
pub fn stamp_with_contents(folder: &Path, own: Stamp, should_stop: impl Fn() -> bool) -> io::Result<Option<Stamp>> {
    let mut whole = own;
    let mut unread = vec![folder.to_owned()];
    while let Some(folder) = unread.pop() {
        if should_stop() {
            return Ok(None);
        }
        match add_entries(&folder, &mut whole, &mut unread) {
            // Something was removed during the walk, which is a change.
            Err(cause) if platform::is_absent(&cause) => whole.changed_at = jiff::Timestamp::now(),
            added => added?,
        }
    }
    Ok(Some(whole))
}

fn add_entries(folder: &Path, whole: &mut Stamp, unread: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let metadata = path.symlink_metadata()?;
        // Replacing a link changes its folder.
        if metadata.is_symlink() {
            continue;
        }
        let stamp = Stamp::completing(&path, &metadata)?;
        // A sum, since entries come in no fixed order.
        whole.identity = whole.identity.wrapping_add(stamp.fingerprint());
        whole.changed_at = whole.changed_at.max(stamp.changed_at);
        if metadata.is_dir() {
            unread.push(path);
        }
    }
    Ok(())
}
