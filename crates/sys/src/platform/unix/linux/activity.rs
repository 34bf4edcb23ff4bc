//! What a process is doing, from `/proc`.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::process::TICKS_PER_SECOND;
use crate::platform::process::{Activity, Socket};

/// What each of a process's descriptors refers to, by its number.
type Descriptors = HashMap<String, PathBuf>;

/// Nothing if the process has exited, or the system does not say.
pub fn activity(pid: u32) -> Option<Activity> {
    let read = |file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
    let stat = read("stat")?;
    let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(4);
    let ticks: u64 = times.filter_map(|ticks| ticks.parse::<u64>().ok()).sum();
    let bytes_written = read("io")?.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse().ok())?;

    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
    let describe =
        |entry: fs::DirEntry| Some((entry.file_name().into_string().ok()?, fs::read_link(entry.path()).ok()?));
    let open: Descriptors = descriptors.filter_map(describe).collect();
    let sockets: Vec<_> = open.values().filter_map(|link| socket_number(link)).collect();
    let tables = ["net/tcp", "net/tcp6"].into_iter().filter(|_| !sockets.is_empty());
    let rows: String = tables.filter_map(read).collect();
    let listening = rows.lines().filter_map(socket_in).filter(|socket| socket.is_listening);
    let listeners = listening.map(|socket| socket.number).filter(|number| sockets.contains(number)).collect();

    let reads_terminal = reads_terminal(&open, read);
    let processor_time = Duration::from_millis(ticks * 1000 / TICKS_PER_SECOND);
    Some(Activity { processor_time, bytes_written, reads_terminal, listeners })
}

/// A sandbox may mount its terminal at `/dev/console`.
fn is_terminal(link: &Path) -> bool {
    link.starts_with("/dev/pts") || link.starts_with("/dev/tty") || link.starts_with("/dev/console")
}

/// Whether the process sleeps until a terminal has input. `read` gives one of its files in `/proc`.
fn reads_terminal(open: &Descriptors, read: impl Fn(&str) -> Option<String>) -> bool {
    if !open.values().any(|link| is_terminal(link)) {
        return false;
    }
    let place = read("wchan").unwrap_or_default();
    // The compiler may add a suffix such as `.constprop.0`.
    match place.split('.').next().unwrap_or_default() {
        // A read from a socket sleeps in the same kernel function as a read from a terminal.
        "wait_woken" | "n_tty_read" => open.values().all(|link| socket_number(link).is_none()),
        // Only a debugger may see what these wait for. With no pipe, socket or event open, it is the terminal.
        "poll_schedule_timeout" | "do_select" | "core_sys_select" | "do_poll" | "do_sys_poll" => {
            open.values().all(|link| link.starts_with("/dev") || link.is_file())
        }
        "ep_poll" | "do_epoll_wait" => {
            let sets = open.iter().filter(|(_, link)| link.as_os_str() == "anon_inode:[eventpoll]");
            let rows: String = sets.filter_map(|(number, _)| read(&format!("fdinfo/{number}"))).collect();
            rows.lines().filter_map(awaited_input).filter_map(|number| open.get(number)).any(|link| is_terminal(link))
        }
        _ => false,
    }
}

/// The descriptor in a row of an epoll set, if input from it is awaited.
fn awaited_input(row: &str) -> Option<&str> {
    const INPUT: u32 = 1;
    let mut fields = row.strip_prefix("tfd:")?.split_whitespace();
    let number = fields.next()?;
    let events = u32::from_str_radix(fields.nth(1)?, 16).ok()?;
    (events & INPUT != 0).then_some(number)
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
