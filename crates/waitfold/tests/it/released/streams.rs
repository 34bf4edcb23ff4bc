//! Fills a NATS server from a dump, with each message under its old number.
//!
//! The server stamps them with the present time. With a copy of its files they would be pruned for their age, since
//! libfaketime cannot set the clock of a Go program.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::*;

const NO_HEADERS: &str = "NATS/1.0\r\n\r\n";

struct Link(BufReader<TcpStream>);

impl Link {
    fn open(port: u16) -> Self {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(b"CONNECT {\"verbose\":false,\"headers\":true}\r\nSUB reply 1\r\n").unwrap();
        Self(BufReader::new(stream))
    }

    fn ask(&mut self, subject: &str, headers: &str, body: &[u8]) -> Value {
        let head = format!("HPUB {subject} reply {} {}\r\n{headers}", headers.len(), headers.len() + body.len());
        self.0.get_mut().write_all(&[head.as_bytes(), body, b"\r\n"].concat()).unwrap();
        let line = (&mut self.0).lines().map(Result::unwrap).find(|line| line.starts_with('{')).unwrap();
        let reply: Value = line.parse().unwrap();
        assert!(reply["error"].is_null(), "{subject}: {reply}");
        reply
    }

    fn api(&mut self, call: &str, stream: &Value, request: &Value) {
        let subject = format!("$JS.API.STREAM.{call}.{}", stream["name"].as_str().unwrap());
        self.ask(&subject, NO_HEADERS, request.to_string().as_bytes());
    }
}

pub fn restore(port: u16, dump: &str) {
    let mut link = Link::open(port);
    let mut stream = Value::Null;
    let mut last = 0;
    for line in dump.lines().map(|line| line.parse::<Value>().unwrap()) {
        let Some(seq) = line["seq"].as_u64() else {
            stream = line["stream"].clone();
            link.api("CREATE", &stream, &stream);
            last = 0;
            continue;
        };
        // The numbers of deleted messages have to be used up.
        let filler = stream["subjects"][0].as_str().unwrap().replace('>', "deleted");
        for _ in last + 1..seq {
            link.ask(&filler, NO_HEADERS, b"");
            link.api("PURGE", &stream, &json!({"filter": filler}));
        }
        let bytes = |field: &str| STANDARD.decode(line[field].as_str().unwrap_or_default()).unwrap();
        let stored = link.ask(line["subject"].as_str().unwrap(), &unconditional(bytes("hdrs")), &bytes("data"));
        assert_eq!(stored["seq"], seq);
        last = seq;
    }
}

/// The condition of a write may name a message that has since been deleted.
fn unconditional(headers: Vec<u8>) -> String {
    let headers = if headers.is_empty() { NO_HEADERS.into() } else { String::from_utf8(headers).unwrap() };
    headers.split_inclusive('\n').filter(|line| !line.starts_with("Nats-Expected-")).collect()
}
