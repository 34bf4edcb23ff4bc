//! The digest of a failure: each cause with its place, then a little context.
//!
//! `lines` splits the output and `skim` passes over what cannot matter. `prefix` and `judge` say what a line is, from
//! the patterns in `shapes`. `gather` puts the lines of one cause in a `block`, and `choose` picks among the blocks.
//! `tail` keeps the last lines, and `rarity` ranks them as runners-up. `render` fits both into the size limit.

mod block;
mod choose;
mod gather;
mod judge;
mod lines;
mod prefix;
mod rarity;
mod render;
mod shapes;
mod skim;
mod tail;
#[cfg(test)]
mod tests;

use std::io;

use self::lines::Lines;

/// The most bytes that a digest takes, also as a JSON string.
pub const LONGEST: usize = 2400;
/// Output is read in windows of this size, so the sizes of the chunks that it came in make no difference.
const WINDOW: usize = 128 * 1024;

/// Takes a command's output in chunks of any size, in bounded memory.
#[derive(Clone, Default)]
pub struct Digest {
    /// The last full window. It is held back because the end of a log is read line by line, and the rest is skimmed.
    previous: Vec<u8>,
    current: Vec<u8>,
    lines: Lines,
}

impl Digest {
    /// The digest of output that is all at hand.
    pub fn of(output: &[u8]) -> String {
        let mut digest = Self::default();
        digest.feed(output);
        digest.finish()
    }

    pub fn feed(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (taken, rest) = bytes.split_at(bytes.len().min(WINDOW - self.current.len()));
            self.current.extend_from_slice(taken);
            bytes = rest;
            if self.current.len() == WINDOW {
                self.lines.skim(&self.previous);
                std::mem::swap(&mut self.previous, &mut self.current);
                self.current.clear();
            }
        }
    }

    /// The digest of what has been fed so far.
    pub fn finish(&self) -> String {
        let mut lines = self.lines.clone();
        if self.previous.is_empty() {
            lines.read(crate::text::decode(&self.current).as_bytes());
        } else {
            lines.read(&self.previous);
            lines.read(&self.current);
        }
        render::render(&lines.finish())
    }
}

impl io::Write for Digest {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.feed(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
