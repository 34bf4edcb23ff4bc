//! Small files in Codex's own temporary folder, through which hooks reach a hold and `doctor` with no store.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use waitfold_core::text;
use waitfold_sys::platform::Stamp;
use waitfold_sys::trace::Trace;

const LAST_HOLD: &str = "waitfold-last-hold";

fn remove(path: &Path) {
    if path.exists() {
        let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
        removed.or_trace("remove a note about holds");
    }
}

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

    /// A folder with a file for each worker that is at work.
    fn workers(&self, session: &str) -> PathBuf {
        self.folder.join(format!("waitfold-workers-{:x}", text::fingerprint(session.as_bytes())))
    }

    fn worker(&self, session: &str, id: &str) -> PathBuf {
        self.workers(session).join(format!("{:x}", text::fingerprint(id.as_bytes())))
    }

    fn write(&self, path: &Path, text: &str) {
        fs::create_dir_all(path.parent().unwrap_or(&self.folder))
            .and_then(|()| fs::write(path, text))
            .or_trace("write a note about holds");
    }

    pub fn note_report(&self, session: &str) {
        self.write(&self.report(session), "\n");
    }

    pub fn has_report_since(&self, session: &str, since: Timestamp) -> bool {
        Stamp::at(&self.report(session)).is_ok_and(|stamp| stamp.written_at >= since)
    }

    pub fn note_work(&self, session: &str, id: &str) {
        self.write(&self.worker(session, id), "");
    }

    pub fn note_stop(&self, session: &str, id: &str) {
        self.note_report(session);
        remove(&self.worker(session, id));
    }

    /// Whether any worker but the `caller` is at work.
    pub fn has_workers(&self, session: &str, caller: Option<&str>) -> bool {
        let own = caller.map(|id| self.worker(session, id));
        let mut workers = fs::read_dir(self.workers(session)).into_iter().flatten().flatten();
        workers.any(|worker| Some(worker.path()) != own)
    }

    pub fn forget_workers(&self, session: &str) {
        remove(&self.workers(session));
    }

    pub fn forget(&self, session: &str) {
        remove(&self.report(session));
        self.forget_workers(session);
    }

    pub fn note_hold(&self, text: &str) {
        self.write(&self.folder.join(LAST_HOLD), text);
    }

    pub fn last_hold(&self) -> Option<String> {
        let path = Some(self.folder.join(LAST_HOLD)).filter(|path| path.is_file())?;
        fs::read_to_string(path).or_trace("read a note about holds")
    }
}
