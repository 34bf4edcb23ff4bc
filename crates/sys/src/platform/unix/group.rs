//! A program and all that it starts, which end when their owner does, however that ends.

use std::collections::HashSet;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::Mutex;

use rustix::process::{Pid, Signal, kill_process_group};

use super::kernel::children::{die_with_us, kill_groups_script};
use super::process;
use super::process_tree::send;
use crate::lock;
use crate::trace::Trace;

/// A shell script that tracks process groups from lines of `+ GROUP` and `- GROUP`. Its input ends when we die, even by
/// SIGKILL, and it then kills the remaining groups.
const WATCHDOG: &str = r#"live=' '
while read -r change group; do
  case $change$live in
    +*) live="$live$group " ;;
    -*" $group "*) live="${live%% $group *} ${live#* $group }" ;;
  esac
done
[ "$live" = ' ' ] && exit
"#;

static WARDEN_PROCESS: Mutex<Option<std::process::Child>> = Mutex::new(None);

pub(super) fn tell_watchdog(line: &str) -> io::Result<()> {
    let mut watchdog = lock(&WARDEN_PROCESS);
    if watchdog.as_mut().is_none_or(|watchdog| !matches!(watchdog.try_wait(), Ok(None))) {
        let mut shell = std::process::Command::new("/bin/sh");
        shell
            .args(["-c", &[WATCHDOG, kill_groups_script()].concat(), "waitfold-watchdog"])
            .env_clear()
            .current_dir("/")
            .process_group(0);
        *watchdog = Some(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
    }
    let input = watchdog.as_mut().and_then(|watchdog| watchdog.stdin.as_mut());
    input.ok_or(io::ErrorKind::BrokenPipe)?.write_all(line.as_bytes())
}

pub struct Group {
    pub child: tokio::process::Child,
    leader: Option<Pid>,
}

impl Group {
    /// Starts `program` in a session of its own, so that it has no terminal to prompt on. It is called by `name`.
    /// On Linux it also dies with the calling thread, so call this from one that lasts.
    pub fn spawn(mut command: std::process::Command, name: &str) -> io::Result<Self> {
        tell_watchdog("")?;
        die_with_us(&mut command);
        super::relay::detach(command.arg0(name));
        let child = tokio::process::Command::from(command).spawn()?;
        let group = Self { leader: child.id().and_then(|id| Pid::from_raw(id as i32)), child };
        group.leader.map_or(Ok(()), |leader| tell_watchdog(&format!("+ {}\n", leader.as_raw_pid())))?;
        Ok(group)
    }

    /// Kills the group. A daemon that has left both its session and its parent is spared: others may be using it.
    pub fn kill(&mut self) {
        let Some(leader) = self.leader.take() else { return };
        // A stopped process neither forks nor exits, so its children can still be found.
        let _ = kill_process_group(leader, Signal::STOP);
        // Programs such as `timeout` move to a group of their own, and their children may leave the session too.
        let (mut next, mut members) = (process::local_pids(), HashSet::new());
        next.retain(|pid| super::session_of(*pid) == Some(leader.as_raw_pid() as u32));
        while let Some(pid) = next.pop() {
            if members.insert(pid) {
                send(pid, libc::SIGSTOP);
                next.extend(process::children(pid));
            }
        }
        members.into_iter().for_each(|pid| send(pid, libc::SIGKILL));
        // Like the stop above, this fails if the group has already exited, which is the usual case.
        let _ = kill_process_group(leader, Signal::KILL);
        tell_watchdog(&format!("- {}\n", leader.as_raw_pid())).or_trace("tell the watchdog");
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

/// As a shell reports it: 128 plus the signal, if one ended the program.
pub fn exit_code(status: std::process::ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + std::os::unix::process::ExitStatusExt::signal(&status).unwrap_or(0))
}

/// All that we start from now on, on Linux even a daemon that leaves its session. Dropping it kills them, and waits for
/// that. It resets SIGCHLD, so on macOS tokio cannot await a child afterwards.
pub struct Orphans(super::process_tree::ProcessTree);

impl Orphans {
    pub fn adopt() -> Self {
        Self(super::process_tree::ProcessTree::adopt_orphans(None))
    }
}

impl Drop for Orphans {
    fn drop(&mut self) {
        self.0.kill(None);
        self.0.collect_all();
    }
}
