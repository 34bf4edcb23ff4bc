//! The end of a program's output, as a card shows it.

use super::colour;
use crate::text;

const KEPT_BYTES: usize = 16 * 1024;
const LINE_CHARACTERS: usize = 300;

#[derive(Debug, Default)]
pub struct Tail(Vec<u8>);

impl Tail {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]);
        if self.0.len() > 2 * KEPT_BYTES {
            self.0.drain(..self.0.len() - KEPT_BYTES);
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

/// The last lines that are not blank, as a terminal would leave them: at most `count`, in about `characters`.
pub fn last_lines(output: &[u8], count: usize, characters: usize) -> String {
    let mut scratch = Vec::new();
    let shown = text::decode(colour::visible(output, &mut scratch));
    let mut room = characters;
    let mut lines: Vec<_> = (shown.split('\n').rev())
        .filter_map(|line| line.rsplit('\r').find(|drawn| !drawn.trim().is_empty()))
        .map(|line| text::head(line.trim_end(), LINE_CHARACTERS))
        .take(count)
        .take_while(|line| {
            let had_room = room > 0;
            room = room.saturating_sub(line.len() + 1);
            had_room
        })
        .collect();
    lines.reverse();
    lines.join("\n")
}
