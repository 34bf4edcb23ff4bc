//! Reads what the macOS kernel says of a process. It makes no call, so its tests run on every system.

use super::process::Process;

/// The size of `struct kinfo_proc`, which the libc crate lacks. It is the same on both processors.
pub const KINFO_PROC_BYTES: usize = 648;
const START_SECONDS: usize = 0;
const START_MICROS: usize = 8;
const STATE: usize = 36;
const PID: usize = 40;
const IGNORED_SIGNALS: usize = 232;
const NAME: std::ops::Range<usize> = 243..260;
const PARENT: usize = 560;
const STOPPED: u8 = 4;
const ZOMBIE: u8 = 5;

/// Nothing for one that has exited, and for the kernel, which is its own parent.
pub fn kinfo_proc(record: &[u8; KINFO_PROC_BYTES]) -> Option<Process> {
    let number = |at: usize| record[at..].first_chunk().copied().map(u32::from_le_bytes);
    let seconds = u64::from_le_bytes(*record[START_SECONDS..].first_chunk()?);
    let name = record[NAME].split(|byte| *byte == 0).next()?;
    let process = Process {
        pid: number(PID)?,
        parent: number(PARENT)?,
        name: String::from_utf8_lossy(name).into(),
        started: seconds.wrapping_mul(1_000_000).wrapping_add(number(START_MICROS)?.into()),
    };
    (record[STATE] != ZOMBIE && process.pid != 0).then_some(process)
}

pub fn is_stopped(record: &[u8; KINFO_PROC_BYTES]) -> bool {
    record[STATE] == STOPPED
}

pub fn ignored_signals(record: &[u8; KINFO_PROC_BYTES]) -> Option<u64> {
    Some(u32::from_le_bytes(*record[IGNORED_SIGNALS..].first_chunk()?).into())
}

/// The arguments and the environment in `KERN_PROCARGS2`. Before them come the arguments' count, the path and padding.
pub fn procargs(bytes: &[u8]) -> Option<(Vec<String>, Vec<String>)> {
    let (count, strings) = bytes.split_first_chunk()?;
    let words = strings.split(|byte| *byte == 0).skip(1).skip_while(|word| word.is_empty());
    let mut words = words.map(|word| String::from_utf8_lossy(word).into_owned());
    let argv = words.by_ref().take(u32::from_le_bytes(*count) as usize).collect();
    Some((argv, words.take_while(|word| !word.is_empty()).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zombie_and_the_kernel_are_not_listed() {
        let read = |pid: u8, state: u8| {
            let mut record = [0; KINFO_PROC_BYTES];
            (record[0], record[8], record[36], record[40], record[560]) = (2, 5, state, pid, 7);
            record[243..251].copy_from_slice(b"codex\0ld");
            kinfo_proc(&record).map(|found| (found.pid, found.parent, found.name, found.started))
        };
        assert_eq!(read(9, 2), Some((9, 7, "codex".into(), 2_000_005)));
        assert_eq!((read(9, 5), read(0, 2)), (None, None));
    }

    #[test]
    fn a_record_tells_of_a_stop_and_of_ignored_signals() {
        let mut record = [0; KINFO_PROC_BYTES];
        (record[36], record[232]) = (4, 1);
        assert_eq!((is_stopped(&record), ignored_signals(&record)), (true, Some(1)));
    }

    #[test]
    fn arguments_come_apart_from_the_path_and_the_environment() {
        let (argv, environment) = procargs(b"\x03\0\0\0/bin/make\0\0\0make\0\0a b\0KEY=secret\0").unwrap();
        assert_eq!(argv, ["make", "", "a b"]);
        assert_eq!(environment, ["KEY=secret"]);
        assert_eq!(procargs(b"\x01\0"), None);
    }
}
