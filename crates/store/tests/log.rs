//! What every back end of the log must honour. A new one needs a `Place` and a line at the end of this file.

#[path = "support/nats.rs"]
mod server;
#[path = "support/skip.rs"]
mod skip;

use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

use waitfold_core::Cursor;
use waitfold_store::log::memory::MemoryLog;
use waitfold_store::log::nats::{Address, Nats};
use waitfold_store::log::sqlite::Sqlite;
use waitfold_store::log::{Draft, END, Event, Filter, Log, Subject};
use waitfold_sys::Env;
use waitfold_sys::clock::SystemClock;

const PATIENCE: Duration = Duration::from_secs(60);

/// Where one log lives, empty at first.
trait Place: Sync {
    /// Another handle on it, as another process would have.
    fn open(&self) -> Box<dyn Log>;
}

fn subject(text: &str) -> Subject {
    Subject::new(text.split(' '))
}

fn draft(to: &str, number: u64) -> Draft {
    Draft { subject: subject(to), body: number.to_string(), expected: None }
}

fn append(log: &dyn Log, draft: Draft) -> Option<Cursor> {
    log.append(&[draft], PATIENCE).unwrap()
}

/// Appends to each subject its place in the list, and gives the cursors.
fn fill(log: &dyn Log, subjects: &[&str]) -> Vec<Cursor> {
    subjects.iter().zip(0..).map(|(to, number)| append(log, draft(to, number)).unwrap()).collect()
}

fn numbers(events: waitfold_core::Result<Vec<Event>>) -> Vec<u64> {
    events.unwrap().iter().map(|event| event.body.parse().unwrap()).collect()
}

fn an_empty_log_reads_as_empty(place: &dyn Place) {
    let log = place.open();
    assert_eq!(log.head(), Ok(0));
    assert_eq!(log.last(&subject("a b")), Ok(None));
    assert_eq!(log.last_each(&subject("a")), Ok(vec![]));
    assert_eq!(log.read_back(Filter::All, END, 9), Ok(vec![]));
    assert_eq!(log.changes(0, 9), Ok(vec![]));
}

fn reads_are_ordered_bounded_and_consume_nothing(place: &dyn Place) {
    let cursors = fill(&*place.open(), &["a x", "a y", "a x", "b x"]);
    let (log, only) = (place.open(), subject("a x"));
    for _ in 0..2 {
        assert_eq!(numbers(log.read(Filter::All, 0, usize::MAX)), [0, 1, 2, 3]);
        assert_eq!(numbers(log.read(Filter::All, cursors[0], 2)), [1, 2]);
        assert_eq!(numbers(log.read(Filter::Only(&only), cursors[0], 9)), [2]);
        assert_eq!(numbers(log.read_back(Filter::All, cursors[3], 2)), [2, 1]);
        assert_eq!(numbers(log.read_back(Filter::Only(&only), END, 9)), [2, 0]);
        assert_eq!(log.read(Filter::All, Cursor::MAX, 9), Ok(vec![]));
        assert_eq!(log.last(&only).unwrap().unwrap().seq, cursors[2]);
        assert_eq!(log.changes(cursors[1], 1), Ok(vec![(cursors[2], only.clone())]));
        assert_eq!(log.head(), Ok(cursors[3]));
    }
}

fn a_prefix_is_whole_tokens_of_any_text(place: &dyn Place) {
    let log = place.open();
    fill(&*log, &["a b", "a b c", "a b c", "a b c d", "a b- c", "a b/ c", "a b.c d", "ab c", "a * c", "a B c", "a  c"]);
    let cases: [(&str, &[u64], &[u64]); 5] = [
        ("a", &[0, 1, 2, 3, 4, 5, 6, 8, 9, 10], &[0, 2, 3, 4, 5, 6, 8, 9, 10]),
        ("a b", &[1, 2, 3], &[2, 3]),
        ("a b c", &[3], &[3]),
        ("a *", &[8], &[8]),
        ("a ", &[10], &[10]),
    ];
    for (prefix, all, last) in cases {
        assert_eq!(numbers(log.read(Filter::Under(&subject(prefix)), 0, 99)), all, "{prefix}");
        let mut found = numbers(log.last_each(&subject(prefix)));
        found.sort();
        assert_eq!(found, last, "{prefix}");
    }
}

fn an_append_can_depend_on_its_subjects_last_event(place: &dyn Place) {
    let log = place.open();
    let first = append(&*log, draft("a x", 0).if_last_is(0)).unwrap();
    let other = append(&*log, draft("a y", 1)).unwrap();
    for wrong in [0, other, END] {
        assert_eq!(append(&*log, draft("a x", 9).if_last_is(wrong)), None);
    }
    let last = log.append(&[draft("a x", 2).if_last_is(first), draft("a z", 3)], PATIENCE).unwrap();
    assert_eq!(last, log.head().ok());
    assert_eq!(numbers(log.read(Filter::All, 0, 9)), [0, 1, 2, 3]);
}

fn racing_writers_each_count_once(place: &dyn Place) {
    let count_ten = || {
        let (log, mut counted) = (place.open(), 0);
        while counted < 10 {
            let last = log.last(&subject("a n")).unwrap();
            let (cursor, next) = last.map_or((0, 0), |last| (last.seq, last.body.parse::<u64>().unwrap() + 1));
            counted += append(&*log, draft("a n", next).if_last_is(cursor)).iter().count();
        }
    };
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(count_ten))));
    assert_eq!(numbers(place.open().read(Filter::All, 0, 999)), Vec::from_iter(0..80));
}

fn deleting_frees_no_cursor(place: &dyn Place) {
    let log = place.open();
    let cursors = fill(&*log, &["a x", "a x y", "a x", "a x"]);
    assert_eq!(log.delete(&[(subject("a x"), cursors[2])], PATIENCE), Ok(2));
    assert_eq!(numbers(log.read(Filter::All, 0, 9)), [1, 3]);
    assert_eq!(log.delete(&[(subject("a x"), END), (subject("a x y"), END)], PATIENCE), Ok(2));
    let log = place.open();
    assert_eq!(log.head(), Ok(cursors[3]));
    assert!(append(&*log, draft("a x", 4).if_last_is(0)) > Some(cursors[3]));
}

fn a_notice_comes_once_the_event_can_be_read(place: &dyn Place) {
    let (reader, writer, (ring, rung)) = (place.open(), place.open(), mpsc::channel());
    let mut notice = reader.notice(Arc::new(move |_| _ = ring.send(())));
    for number in 0..30 {
        assert!(notice.arm(&mut [subject("a x")].iter()));
        std::thread::scope(|scope| {
            scope.spawn(|| append(&*writer, draft("a x", number)));
            loop {
                rung.recv_timeout(PATIENCE).unwrap();
                notice.arm(&mut [subject("a x")].iter());
                if numbers(reader.read_back(Filter::All, END, 1)) == [number] {
                    break;
                }
            }
        });
    }
}

fn long_bodies_and_subjects_come_back_whole(place: &dyn Place) {
    let (log, long) = (place.open(), "é.".repeat(340));
    let [one, other] = ["1", "2"].map(|last| Subject::new(["a", &format!("{long}{last}"), &long, &long]));
    let text = "é\u{0}".repeat(1 << 20);
    let cursor = append(&*log, Draft::new(one.clone(), &text).unwrap().if_last_is(0)).unwrap();
    assert_eq!(append(&*log, Draft::new(one.clone(), &text[..600_000].to_owned()).unwrap().if_last_is(0)), None);
    assert_eq!(log.last(&other), Ok(None));
    let found = log.last_each(&Subject::new(["a", &format!("{long}1")])).unwrap();
    assert!(found.len() == 1 && found[0].subject == one && found[0].decode() == Ok(text));
    assert_eq!(log.changes(0, 9), Ok(vec![(cursor, one.clone())]));
    assert_eq!(log.delete(&[(one, END)], PATIENCE), Ok(1));
    assert_eq!(log.read(Filter::All, 0, 9), Ok(vec![]));
}

fn any_page_of_an_uneven_history_is_exact(place: &dyn Place) {
    let (log, mut random) = (place.open(), fastrand::Rng::with_seed(7));
    let runs: Vec<_> =
        ["a x", "b x", "a y", "b y"].repeat(5).into_iter().map(|to| vec![to; 1 << random.usize(..7)]).collect();
    let subjects = runs.concat();
    let cursors = fill(&*log, &subjects);
    let (prefix, wanted) = (subject("a"), (0..subjects.len()).filter(|place| subjects[*place].starts_with('a')));
    for _ in 0..40 {
        let (split, limit) = (random.usize(..subjects.len()), 1 << random.usize(..7));
        let older = wanted.clone().rev().filter(|place| *place < split).take(limit).map(|place| place as u64);
        assert_eq!(numbers(log.read_back(Filter::Under(&prefix), cursors[split], limit)), Vec::from_iter(older));
        let newer = wanted.clone().filter(|place| *place > split).take(limit).map(|place| place as u64);
        assert_eq!(numbers(log.read(Filter::Under(&prefix), cursors[split], limit)), Vec::from_iter(newer));
    }
}

fn pages_are_exact_under_prefixes_of_any_depth_and_density(place: &dyn Place) {
    let (log, mut random) = (place.open(), fastrand::Rng::with_seed(11));
    let mut drafts = Vec::new();
    // Crowds, long gaps and stretches that are evenly mixed.
    for (one_in, length) in [(1, 300), (900, 700), (7, 600), (1, 40), (60, 500), (2, 100), (900, 300)] {
        for _ in 0..length {
            let number = drafts.len() as u64;
            let to = if random.usize(..one_in) == 0 { "a b c" } else { random.choice(["a b d", "a e", "f"]).unwrap() };
            drafts.push(draft(&format!("{to} {number}"), number));
        }
    }
    log.append(&drafts, PATIENCE).unwrap();
    for prefix in ["a b c", "a b", "a", "f"].map(subject) {
        let filter = Filter::Under(&prefix);
        let all: Vec<_> = (0..drafts.len() as u64).filter(|at| filter.accepts(&drafts[*at as usize].subject)).collect();
        assert_eq!(log.count(&prefix, 50), Ok(50));
        for _ in 0..8 {
            // The event numbered N has the cursor N + 1.
            let (split, limit) = (random.u64(..drafts.len() as u64), 1 << random.usize(..9));
            let older = all.iter().copied().rev().filter(|at| *at < split).take(limit);
            assert_eq!(numbers(log.read_back(filter, split + 1, limit)), Vec::from_iter(older));
            let newer = all.iter().copied().filter(|at| *at > split).take(limit);
            assert_eq!(numbers(log.read(filter, split + 1, limit)), Vec::from_iter(newer));
        }
    }
    let whole = log.read_back(Filter::Under(&subject("a b c")), END, usize::MAX).unwrap();
    assert_eq!(log.count(&subject("a b c"), usize::MAX), Ok(whole.len()));
    assert_eq!(whole.last().map(|event| event.seq), Some(1));
}

fn a_reader_of_a_long_history_sees_subjects_come_and_go(place: &dyn Place) {
    let (reader, writer) = (place.open(), place.open());
    let crowd = |to: &str, count| Vec::from_iter((0..count).map(|number| draft(&format!("{to} {number}"), number)));
    let listed = || {
        let mut found = numbers(reader.last_each(&subject("a")));
        found.sort();
        found
    };
    writer.append(&crowd("b", 2100), PATIENCE).unwrap();
    assert!(listed().is_empty());
    fill(&*writer, &["a x", "a y", "b z", "a x"]);
    assert_eq!(listed(), [1, 3]);
    writer.delete(&[(subject("a y"), END)], PATIENCE).unwrap();
    assert_eq!(listed(), [3]);
    assert_eq!(numbers(reader.last_of(&["b 7", "a y", "a x", "b 1"].map(subject))), [7, 3, 1]);
    writer.append(&crowd("a", 100), PATIENCE).unwrap();
    assert_eq!(listed().len(), 101);
}

macro_rules! suite {
    ($backend:ident, $place:expr) => {
        suite!($backend, $place, [
            an_empty_log_reads_as_empty,
            reads_are_ordered_bounded_and_consume_nothing,
            a_prefix_is_whole_tokens_of_any_text,
            an_append_can_depend_on_its_subjects_last_event,
            racing_writers_each_count_once,
            deleting_frees_no_cursor,
            long_bodies_and_subjects_come_back_whole,
            any_page_of_an_uneven_history_is_exact,
            pages_are_exact_under_prefixes_of_any_depth_and_density,
            a_reader_of_a_long_history_sees_subjects_come_and_go,
            a_notice_comes_once_the_event_can_be_read
        ]);
    };
    ($backend:ident, $place:expr, [$($test:ident),*]) => {
        mod $backend {
            $(#[test] fn $test() { if let Some(place) = $place { super::$test(&place) } })*
        }
    };
}

#[test]
fn a_local_waiter_hears_its_own_topics_and_few_others() {
    let place = tempfile::tempdir().unwrap();
    let log = place.open();
    append(&*log, draft("first", 0));
    let rings_for = |heard: &[Subject], written: Vec<String>| {
        let mut notice = log.notice(Arc::new(|_| {}));
        notice.arm(&mut heard.iter());
        notice.may_have_news();
        written.iter().filter(|to| append(&*log, draft(to, 0)).is_some() && notice.may_have_news()).count()
    };
    let topics = |count| (0..count).map(|number| format!("a {number} z")).collect::<Vec<_>>();
    assert_eq!(rings_for(&[subject("a x"), subject("b y z")], ["a x", "a x y", "b y z"].map(Into::into).into()), 3);
    assert!(rings_for(&[subject("a x")], topics(100)) < 5);
    assert_eq!(rings_for(&[subject("a")], topics(20)), 20);
    assert_eq!(rings_for(&Vec::from_iter(topics(20).iter().map(|topic| subject(topic))), topics(20)), 20);
}

impl Place for tempfile::TempDir {
    fn open(&self) -> Box<dyn Log> {
        Box::new(Sqlite::new(&self.path().join("events"), &self.path().join("side")))
    }
}

impl Place for MemoryLog {
    fn open(&self) -> Box<dyn Log> {
        Box::new(self.clone())
    }
}

impl Place for server::Server {
    fn open(&self) -> Box<dyn Log> {
        Box::new(Nats::new(Address::parse(&self.address(), &Env::default()).unwrap().unwrap()))
    }
}

/// A cluster orders writes some time after it has taken them, which one server does not.
#[test]
fn of_writers_who_race_in_a_cluster_only_one_wins() {
    // While we hold the port on one address, it is free on the others.
    let held = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (hosts, port) = (["127.0.0.2", "127.0.0.3", "127.0.0.4"], held.local_addr().unwrap().port());
    let routes = hosts.map(|host| format!("nats://{host}:{port}"));
    let start = |host| {
        let cluster = format!("name: test, listen: \"{host}:{port}\", routes: {routes:?}");
        server::Server::start_on(host, &format!("server_name: \"{host}\"\ncluster {{ {cluster} }}"))
    };
    let Some(servers) = hosts.into_iter().map(start).collect::<Option<Vec<_>>>() else { return };
    let logs: Vec<_> = servers.iter().chain(&servers).map(Place::open).collect();
    let (together, mut last) = (Barrier::new(logs.len()), append(&*logs[0], draft("a n", 0)).unwrap());
    for round in 0..10 {
        let race = |log: &dyn Log| {
            together.wait();
            append(log, draft("a n", round).if_last_is(last))
        };
        let winners: Vec<_> = std::thread::scope(|scope| {
            let racers: Vec<_> = logs.iter().map(|log| scope.spawn(|| race(&**log))).collect();
            racers.into_iter().filter_map(|racer| racer.join().unwrap()).collect()
        });
        // A leader that has just been elected may refuse them all.
        assert!(winners.len() <= 1, "{winners:?} all follow {last}");
        last = winners.first().copied().unwrap_or(last);
    }
}

suite!(memory, Some(crate::MemoryLog::new(std::sync::Arc::new(crate::SystemClock))));
suite!(sqlite, Some(tempfile::tempdir().unwrap()));
suite!(nats, crate::server::Server::start(""));
