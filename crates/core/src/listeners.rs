//! Whether the server on a port is a job's own, a rival that has taken the job's port, or unrelated to it.

use std::collections::HashMap;
use std::path::PathBuf;

const DEEPEST_NESTING: usize = 64;
/// A dev server that finds its port taken tries about this many after it.
const NEXT_PORTS: u16 = 10;
/// What stands before the port in an address to listen on. Docker's `8080:8080` and a URL are no such addresses.
const LOCAL_HOSTS: &[&str] = &["", "localhost", "127.0.0.1", "0.0.0.0", "[::]", "[::1]"];

/// A process, and the TCP ports that it uses.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub pid: u32,
    pub parent: u32,
    pub started: u64,
    pub argv: Vec<String>,
    pub folder: Option<PathBuf>,
    pub listens_on: Vec<u16>,
    pub connects_to: Vec<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// A job of the wait, a process that started after the job, or one that we cannot see.
    Plausible,
    /// This older process, such as a database. Nothing says that the job wants its port.
    Unrelated(u32),
    /// This process, whose answers would pass for the job's.
    Rival(u32),
}

/// Who holds `port`, as seen from the job under the process `wrapper`. `wrappers` are those of all the wait's jobs,
/// and `awaited` all its ports.
pub fn holder(port: u16, awaited: &[u16], wrapper: u32, wrappers: &[u32], table: &[Entry]) -> Holder {
    let by_pid: HashMap<_, _> = table.iter().map(|entry| (entry.pid, entry)).collect();
    let lineage = |pid: u32| {
        let above = std::iter::successors(by_pid.get(&pid).copied(), |entry| by_pid.get(&entry.parent).copied());
        above.take(DEEPEST_NESTING)
    };
    let listeners: Vec<_> = table.iter().filter(|entry| entry.listens_on.contains(&port)).collect();
    let is_awaited = |entry: &&Entry| lineage(entry.pid).any(|above| wrappers.contains(&above.pid));
    let (Some(listener), Some(root)) = (listeners.iter().min_by_key(|entry| entry.started), by_pid.get(&wrapper))
    else {
        return Holder::Plausible;
    };
    if listeners.iter().any(is_awaited) {
        return Holder::Plausible;
    }

    let job: Vec<_> = table.iter().filter(|entry| lineage(entry.pid).any(|above| above.pid == wrapper)).collect();
    // The job may not have got as far as starting the server itself, so what started the listener is compared too.
    let starters = lineage(listener.parent).filter(|above| above.argv.len() > 1);
    let is_run_again = |other: &Entry| job.iter().any(|own| own.argv == other.argv && own.folder == other.folder);
    if starters.chain([*listener]).any(is_run_again) {
        return Holder::Rival(listener.pid);
    }
    if listener.started > root.started {
        return Holder::Plausible;
    }
    let is_fallback = |own: &u16| (1..=NEXT_PORTS).contains(&own.wrapping_sub(port)) && !awaited.contains(own);
    let has_moved_on = |own: &&Entry| {
        own.listens_on.iter().any(is_fallback) && (program(own) == program(listener) || names_port(&own.argv, port))
    };
    if job.iter().any(has_moved_on) {
        return Holder::Rival(listener.pid);
    }
    let may_want_port = job.iter().any(|own| own.argv == listener.argv || names_port(&own.argv, port));
    let has_other_use = job.iter().any(|own| !own.listens_on.is_empty() || own.connects_to.contains(&port));
    if may_want_port && !has_other_use { Holder::Rival(listener.pid) } else { Holder::Unrelated(listener.pid) }
}

/// Such as `node` and `vite`, from whichever project they come.
fn program(entry: &Entry) -> Vec<&str> {
    entry.argv.iter().take(2).filter_map(|word| word.rsplit('/').next()).collect()
}

fn names_port(argv: &[String], port: u16) -> bool {
    argv.iter().flat_map(|word| word.split([' ', '='])).any(|word| {
        let (host, number) = word.rsplit_once(':').unwrap_or(("", word));
        number.parse() == Ok(port) && LOCAL_HOSTS.contains(&host)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(pid: u32, parent: u32, folder: &str, line: &str) -> Entry {
        let argv = line.split(' ').map(Into::into).collect();
        Entry { pid, parent, started: pid.into(), argv, folder: Some(folder.into()), ..Entry::default() }
    }

    #[test]
    fn an_older_listener_is_a_rival_only_if_the_job_seems_to_want_its_port() {
        let (rival, unrelated) = (Holder::Rival(11), Holder::Unrelated(11));
        let job = |folder, line| entry(21, 20, folder, line);
        for (job, expected) in [
            (job("/a", "npm run dev"), rival),
            (Entry { listens_on: vec![81], ..job("/a", "node app.js") }, rival),
            (job("/b", "node app.js"), rival),
            (job("/b", "uvicorn --port 80"), rival),
            (job("/b", "gunicorn --bind=0.0.0.0:80"), rival),
            (job("/b", "npm run dev"), unrelated),
            (Entry { listens_on: vec![81], ..job("/b", "node /b/app.js") }, rival),
            (Entry { listens_on: vec![81], ..job("/b", "vite --port 80") }, rival),
            (Entry { listens_on: vec![81], ..job("/b", "node web.js") }, unrelated),
            (Entry { listens_on: vec![82], ..job("/b", "node app.js") }, unrelated),
            (Entry { listens_on: vec![3000], ..job("/b", "node app.js") }, unrelated),
            (Entry { connects_to: vec![80], ..job("/a", "worker --db-port 80") }, unrelated),
            (job("/a", "worker redis://localhost:80"), unrelated),
            (job("/a", "docker run -p 80:80 web"), unrelated),
            (job("/a", "tsc --watch"), unrelated),
        ] {
            let server = Entry { listens_on: vec![80], ..entry(11, 10, "/a", "node app.js") };
            let table = [entry(10, 1, "/a", "npm run dev"), server, entry(20, 1, "/a", "waitfold run"), job];
            assert_eq!(holder(80, &[80, 82], 20, &[20], &table), expected, "{:?}", table[3]);
            assert_eq!(holder(80, &[80, 82], 20, &[10, 20], &table), Holder::Plausible);
        }
    }

    #[test]
    fn a_daemon_that_started_after_the_job_may_be_its_own() {
        let daemon = Entry { listens_on: vec![80], ..entry(30, 1, "/", "proxy") };
        let table = [entry(20, 1, "/a", "waitfold run -- start --port 80"), daemon];
        assert_eq!(holder(80, &[80, 82], 20, &[20], &table), Holder::Plausible);
    }
}
