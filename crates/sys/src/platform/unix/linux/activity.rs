//! What a process is doing, from `/proc`.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::process::TICKS_PER_SECOND;
use crate::platform::process::{Activity, Socket};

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
    let listening = rows.lines().filter_map(socket_in).filter(|socket| socket.is_listening);
    let listeners = listening.map(|socket| socket.number).filter(|number| sockets.contains(number)).collect();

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

pub fn sockets(pid: u32) -> Vec<u64> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.filter_map(|entry| socket_number(&fs::read_link(entry.path()).ok()?)).collect()
}

/// Those of the network that the process is in. Empty if the system does not say.
pub fn tcp_sockets(pid: u32) -> Vec<Socket> {
    let read = |table| fs::read_to_string(format!("/proc/{pid}/net/{table}"));
    let rows: String = ["tcp", "tcp6"].into_iter().flat_map(read).collect();
    rows.lines().filter_map(socket_in).collect()
}

/// The socket in a row of the TCP table.
fn socket_in(row: &str) -> Option<Socket> {
    const LISTEN: &str = "0A";
    let fields: Vec<_> = row.split_whitespace().collect();
    let is_listening = *fields.get(3)? == LISTEN;
    let (_, port) = fields[if is_listening { 1 } else { 2 }].split_once(':')?;
    Some(Socket { number: fields.get(9)?.parse().ok()?, is_listening, port: u16::from_str_radix(port, 16).ok()? })
}
