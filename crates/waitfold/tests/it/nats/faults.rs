//! Servers that are away, and acknowledgements that are lost.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use waitfold_store::log::Draft;

use super::*;
use crate::support::hooks::{agent, start, stop};

/// An address of `server` through which the first message that holds `marker` arrives, and nothing comes back.
fn losing_one_answer(server: &Server, marker: &'static str) -> String {
    fn copy(mut from: TcpStream, mut to: TcpStream, passes: impl Fn(&[u8]) -> bool + Send + 'static) {
        std::thread::spawn(move || {
            let mut bytes = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut bytes) {
                let _ = passes(&bytes[..length]).then(|| to.write_all(&bytes[..length]));
            }
            to.shutdown(std::net::Shutdown::Write)
        });
    }
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.port);
    let (address, is_armed) = (format!("nats://{}", listener.local_addr().unwrap()), Arc::new(AtomicBool::new(true)));
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { break };
            let (is_armed, is_muted) = (is_armed.clone(), Arc::new(AtomicBool::new(false)));
            let mutes = is_muted.clone();
            copy(client.try_clone().unwrap(), server.try_clone().unwrap(), move |bytes| {
                let is_it = String::from_utf8_lossy(bytes).contains(marker) && is_armed.swap(false, Ordering::SeqCst);
                mutes.fetch_or(is_it, Ordering::SeqCst);
                true
            });
            copy(server, client, move |_| !is_muted.load(Ordering::SeqCst));
        }
    });
    address
}

#[test]
fn a_write_whose_answer_is_lost_is_stored_once_and_is_no_conflict() {
    let Some(server) = Server::start("") else { return };
    let draft = Draft::new(Subject::new(["a", "x"]), &"marker".to_owned()).unwrap();
    let first = open(&server.address()).append(std::slice::from_ref(&draft), PATIENCE).unwrap().unwrap();
    for (draft, cursor) in [(draft.clone().if_last_is(first), first + 1), (draft, first + 2)] {
        assert_eq!(open(&losing_one_answer(&server, "marker")).append(&[draft], PATIENCE), Ok(Some(cursor)));
    }
    assert_eq!(events(&server, "a").len(), 3);
}

#[test]
fn a_writer_who_missed_its_refusal_does_not_take_the_winners_event_for_its_own() {
    let Some(server) = Server::start("") else { return };
    let draft = Draft::new(Subject::new(["a", "x"]), &"marker".to_owned()).unwrap();
    let append = |address: &str, draft: Draft| open(address).append(&[draft], PATIENCE).unwrap();
    let first = append(&server.address(), draft.clone()).unwrap();
    assert!(append(&server.address(), draft.clone().if_last_is(first)).is_some());
    assert_eq!(append(&losing_one_answer(&server, "marker"), draft.if_last_is(first)), None);
}

/// As the server counts them.
fn messages_held(server: &Server) -> Value {
    let mut connection = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    connection.write_all(b"SUB reply 1\r\nPUB $JS.API.STREAM.INFO.waitfold-log-default reply 0\r\n\r\n").unwrap();
    let reply = BufReader::new(connection).lines().map(Result::unwrap).find(|line| line.starts_with('{'));
    serde_json::from_str::<Value>(&reply.unwrap()).unwrap()["state"]["messages"].take()
}

#[test]
fn what_arrived_of_a_long_write_that_was_cut_off_is_deleted_with_its_subject() {
    let Some(server) = Server::start("") else { return };
    let (log, subject) = (open(&server.address()), Subject::new(["a", "x"]));
    let long = [Draft::new(subject.clone(), &"marker".repeat(100_000)).unwrap()];
    log.append(&[Draft::new(subject.clone(), &"short".to_owned()).unwrap()], PATIENCE).unwrap();
    until("a part has arrived", || {
        let cut_off = open(&losing_one_answer(&server, "marker")).append(&long, Duration::from_millis(300));
        cut_off.is_err() && messages_held(&server) != 1
    });
    let [first, second] = [(); 2].map(|()| log.append(&long, PATIENCE).unwrap().unwrap());
    log.delete(&[(subject.clone(), first)], PATIENCE).unwrap();
    assert!(log.last(&subject).unwrap().unwrap().body == long[0].body);
    log.delete(&[(subject, second)], PATIENCE).unwrap();
    assert_eq!(messages_held(&server), 0);
}

#[test]
fn a_hook_whose_answer_is_lost_is_delivered_once() {
    let Some(server) = Server::start("") else { return };
    let cloud = machine(&losing_one_answer(&server, "marker"));
    [start("a"), stop("a", "marker"), start("b")].into_iter().for_each(|payload| drop(cloud.hook("codex", payload)));
    until("all has arrived", || events(&server, "agent").iter().any(|event| event.subject.as_str().ends_with(".b")));
    assert_eq!(events(&server, "agent").len(), 3);
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs a second loopback address")]
#[test]
fn what_happens_while_the_server_is_away_is_delivered_with_no_further_command() {
    // On an address of its own, no other test can take its port meanwhile.
    let Some(mut server) = Server::start_on("127.0.0.5", "") else { return };
    let [laptop, cloud] = two_clones(&server.address());
    server.kill();
    cloud.hook("codex", start("a"));
    cloud.hook("codex", stop("a", "done"));
    cloud.run(&["run", "--name", "build", "--", "sh", "-c", "exit 3"]).exits(3);
    server.restart();
    until("all has arrived", || events(&server, "agent").len() == 2 && events(&server, "job").len() == 3);
    assert_has(&laptop.wait(json!({"targets": [agent("codex", "a")]})), json!({"ready": [{"result": "done"}]}));
    assert_has(&laptop.wait(json!({"jobs": ["build"]})), json!({"failed": [{"exit_code": 3}]}));
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs a second loopback address")]
#[test]
fn an_absent_server_fails_a_write_and_keeps_a_wait_pending_until_it_is_back() {
    let Some(mut server) = Server::start_on("127.0.0.6", "") else { return };
    let [laptop, ci] = two_clones(&server.address());
    let (waiting, _) = stored_wait(&laptop, json!({"targets": [signal("go")]}));
    server.kill();
    assert_refused(&ci.run(&["signal", "go"]).exits(2).json(), "cannot reach the NATS server 127.0.0.6");
    let result = ci.look(signal("go"));
    assert!(result["status"] == "timed_out" && result["pending"][0]["error"].to_string().contains("cannot reach"));
    server.restart();
    let cursor = ci.signal("go", &[]);
    assert_has(&waiting.result(), json!({"status": "matched", "ready": [{"cursor": cursor}]}));
}

#[test]
fn a_silent_server_is_passed_over() {
    let Some(server) = Server::start("") else { return };
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = machine(&format!("{},{}", server.address(), silent.local_addr().unwrap()));
    assert_eq!((0..8).map(|_| sandbox.signal("go", &[])).collect::<Vec<_>>(), Vec::from_iter(1..=8));
}

#[test]
fn reading_a_namespace_while_it_is_created_does_not_crash_the_server() {
    let Some(server) = Server::start("") else { return };
    for namespace in 0..30 {
        let address = format!("{}/team{namespace}", server.address());
        let (reader, subject) = (open(&address), Subject::new(["signal"]));
        let sandbox = machine(&address);
        let _sending = sandbox.cli(&["signal", "go"]).spawn();
        // Several reads in each look, to land in the short moment of creation.
        until("the signal is read", || {
            (0..50).any(|_| reader.read(Filter::Under(&subject), 0, 1).is_ok_and(|read| !read.is_empty()))
        });
    }
}
