//! Small files in Codex's own temporary folder, through which hooks reach a hold and `doctor` with no store.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use waitfold_core::text;
use waitfold_sys::platform::Stamp;
use waitfold_sys::trace::Trace;

const LAST_HOLD: &str = "waitfold-last-hold";

pub struct Notes {
    folder: PathBuf,
}

impl Notes {
    pub fn within(codex_home: &Path) -> Self {
        Self { folder: codex_home.join("tmp") }
    }

    fn report(&self, session: &str) -> PathBuf {
        self.folder.join(format!("waitfold-report-{:x}", text::fingerprint(session.as_bytes())))
    }

    fn write(&self, path: &Path, text: &str) {
        fs::create_dir_all(&self.folder).and_then(|()| fs::write(path, text)).or_trace("write a note about holds");
    }

    pub fn note_report(&self, session: &str) {
        self.write(&self.report(session), "\n");
    }

    pub fn has_report_since(&self, session: &str, since: Timestamp) -> bool {
        Stamp::at(&self.report(session)).is_ok_and(|stamp| stamp.written_at >= since)
    }

    pub fn forget(&self, session: &str) {
        let path = self.report(session);
        if path.exists() {
            fs::remove_file(path).or_trace("remove a note about holds");
        }
    }

    pub fn note_hold(&self, text: &str) {
        self.write(&self.folder.join(LAST_HOLD), text);
    }

    pub fn last_hold(&self) -> Option<String> {
        let path = Some(self.folder.join(LAST_HOLD)).filter(|path| path.is_file())?;
        fs::read_to_string(path).or_trace("read a note about holds")
    }
}
