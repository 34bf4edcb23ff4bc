//! Copying and removing whole folders.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::platform;

/// Copies a file, a link or a folder, and keeps the files' times, by which caches are judged. No link is followed. Where
/// the file system can, the copies share their blocks with the originals until they are changed.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let found = from.symlink_metadata()?;
    if found.is_symlink() {
        platform::create_link(to, &from.read_link()?, from)
    } else if found.is_dir() {
        fs::create_dir(to)?;
        fs::read_dir(from)?
            .try_for_each(|entry| entry.and_then(|entry| copy(&entry.path(), &to.join(entry.file_name()))))
    } else if found.is_file() {
        fs::copy(from, to)?;
        // Windows keeps the time by itself.
        if cfg!(unix) { File::open(to)?.set_modified(found.modified()?) } else { Ok(()) }
    } else {
        Ok(())
    }
}

/// Removes a folder, even one that holds folders which their owner may not write or read.
pub fn remove(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
            open_up(folder, &folder.metadata()?.permissions())?;
            fs::remove_dir_all(folder)
        }
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

fn open_up(folder: &Path, permissions: &fs::Permissions) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            fs::set_permissions(entry.path(), permissions.clone())?;
            open_up(&entry.path(), permissions)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    #[test]
    fn a_copy_keeps_its_times_and_is_removed_alone() {
        let folder = tempfile::tempdir().unwrap();
        let original = folder.path().join("original");
        let copied = folder.path().join("copied");
        let written_at = SystemTime::UNIX_EPOCH + Duration::from_secs(1_600_000_000);
        fs::create_dir_all(original.join("deep")).unwrap();
        File::create(original.join("deep/file")).unwrap().set_modified(written_at).unwrap();

        copy(&original, &copied).unwrap();
        assert_eq!(copied.join("deep/file").metadata().unwrap().modified().unwrap(), written_at);
        remove(&copied).unwrap();
        assert!(!copied.exists() && original.join("deep/file").exists());
    }
}
