//! What a process is doing, from `/proc`.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::process::TICKS_PER_SECOND;
use crate::platform::process::Activity;

/// Nothing if the process has exited, or the system does not say.
pub fn activity(pid: u32) -> Option<Activity> {
    let read = |file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
    let stat = read("stat")?;
    let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(4);
    let ticks: u64 = times.filter_map(|ticks| ticks.parse::<u64>().ok()).sum();
    let bytes_written = read("io")?.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse().ok())?;

    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
    let open: Vec<_> = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok()).collect();
    let sockets: Vec<_> = open.iter().filter_map(|link| socket_number(link)).collect();
    let tables = ["net/tcp", "net/tcp6"].into_iter().filter(|_| !sockets.is_empty());
    let rows: String = tables.filter_map(read).collect();
    let listeners = rows.lines().filter_map(listener).filter(|socket| sockets.contains(socket)).collect();

    // A read from a socket sleeps in the same kernel function as a read from a terminal.
    let reads_terminal = sockets.is_empty()
        && read("wchan").is_some_and(|place| ["wait_woken", "n_tty_read"].contains(&place.as_str()))
        && open.iter().any(|path| path.starts_with("/dev/pts") || path.starts_with("/dev/tty"));
    let processor_time = Duration::from_millis(ticks * 1000 / TICKS_PER_SECOND);
    Some(Activity { processor_time, bytes_written, reads_terminal, listeners })
}

fn socket_number(link: &Path) -> Option<u64> {
    link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

/// The socket in a row of the TCP table, if it listens.
fn listener(row: &str) -> Option<u64> {
    const LISTEN: &str = "0A";
    let mut fields = row.split_whitespace();
    fields.nth(3).filter(|state| *state == LISTEN)?;
    fields.nth(5)?.parse().ok()
}
