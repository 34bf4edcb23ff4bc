//! Requests from outside to end, under the numbers that Unix gives them.

pub use super::system::signals::{ENDING, Signals, is_in_background, survive_file_size_limit};

#[derive(Clone, Copy, Debug)]
pub struct Signal {
    pub number: i32,
    /// A process sent it. Otherwise a terminal did, to the whole foreground group.
    pub is_from_process: bool,
}
