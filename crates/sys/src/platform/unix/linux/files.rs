//! Files on Linux.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// Where an open file really is, whatever links led to it.
pub fn path_of(file: &File) -> io::Result<PathBuf> {
    std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

/// How the file system spells a path that exists. Nothing where a path has only one spelling.
pub fn canonical_spelling(_: &Path) -> Option<PathBuf> {
    None
}

/// Whether other machines share this folder, so that neither shared memory nor file events can be trusted.
pub fn is_remote(folder: &Path) -> bool {
    const NFS: u32 = 0x6969;
    const SMB: [u32; 3] = [0x517b, 0xff53_4d42, 0xfe53_4d42];
    const PLAN9: u32 = 0x0102_1997;
    const FUSE: u32 = 0x6573_5546;
    const CLUSTERED: [u32; 4] = [0x00c3_6400, 0x5346_414f, 0x0bd0_0bd0, 0x4750_4653];
    file_system(folder).is_some_and(|kind| [&[NFS, PLAN9, FUSE][..], &SMB, &CLUSTERED].concat().contains(&kind))
}

/// Whether changes in this folder may come with no file event.
pub fn misses_events(folder: &Path) -> bool {
    const PROC_AND_SYS: [u32; 2] = [0x9fa0, 0x6265_6572];
    super::is_macos() || is_remote(folder) || file_system(folder).is_some_and(|kind| PROC_AND_SYS.contains(&kind))
}

fn file_system(folder: &Path) -> Option<u32> {
    rustix::fs::statfs(folder).ok().map(|found| found.f_type as u32)
}
