//! A wall clock that the test sets, through libfaketime, so that no verdict depends on how fast the machine is.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};

use super::{Run, skip};

pub struct Clock {
    library: PathBuf,
    folder: tempfile::TempDir,
}

impl Clock {
    /// It stands still at the present time. Without libfaketime, the test is skipped.
    pub fn stopped() -> Option<Self> {
        let Some(library) = library() else {
            skip::because("faketime is not installed");
            return None;
        };
        let clock = Self { library, folder: tempfile::tempdir().unwrap() };
        clock.stop_at(Timestamp::now());
        Some(clock)
    }

    pub fn stop_at(&self, time: Timestamp) {
        self.set(&time.strftime("%F %T%.6f").to_string());
    }

    /// Sets it to `time`, and lets it run.
    pub fn run_from(&self, time: Timestamp) {
        self.set(&format!("{:+}", time.duration_since(Timestamp::now()).as_secs()));
    }

    /// Stops it at the real time plus `minutes`.
    pub fn stop_ahead(&self, minutes: i64) {
        self.stop_at(Timestamp::now() + SignedDuration::from_mins(minutes));
    }

    fn set(&self, setting: &str) {
        // A running program must never read half of it.
        let staged = self.folder.path().join("staged");
        fs::write(&staged, format!("{setting}\n")).unwrap();
        fs::rename(staged, self.folder.path().join("time")).unwrap();
    }

    /// The variables that make a program go by this clock.
    pub fn variables(&self) -> [(&'static str, PathBuf); 6] {
        [
            ("LD_PRELOAD", self.library.clone()),
            ("FAKETIME_TIMESTAMP_FILE", self.folder.path().join("time")),
            ("FAKETIME_NO_CACHE", "1".into()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
            ("NO_FAKE_STAT", "1".into()),
            ("TZ", "UTC".into()),
        ]
    }

    pub fn govern(&self, mut run: Run) -> Run {
        run.command.envs(self.variables());
        run
    }
}

fn library() -> Option<PathBuf> {
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let folders = [multiarch.as_str(), "/usr/lib64", "/usr/lib", "/usr/local/lib"];
    folders.iter().map(|folder| Path::new(folder).join("faketime/libfaketimeMT.so.1")).find(|path| path.is_file())
}
