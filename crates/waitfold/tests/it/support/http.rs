//! An HTTP server on loopback that notes what it is asked.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};

use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::until;

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    /// The request line and the headers, as they were sent.
    pub head: String,
}

#[derive(Clone)]
pub struct Reply {
    status: u16,
    headers: String,
    body: Vec<u8>,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: String::new(), body: body.into() }
    }

    pub fn redirect(to: &str) -> Self {
        Self::new(302, "").header("Location", to)
    }

    /// Gives a success an ETag, and answers 304 in its place if `request` has that ETag.
    pub fn unless_known_to(self, request: &Request) -> Self {
        let etag = format!("W/\"{:x}\"", BuildHasherDefault::<DefaultHasher>::default().hash_one(&self.body));
        match self.status {
            200 if request.head.contains(&format!("If-None-Match: {etag}")) => Self::new(304, ""),
            200 => self.header("ETag", &etag),
            _ => self,
        }
    }

    pub fn status(&self) -> u16 {
        self.status
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }
}

type Answer = Box<dyn Fn(&Request) -> Reply + Send>;

struct State {
    answer: Answer,
    requests: Vec<Request>,
    connections: usize,
}

pub struct Stub {
    pub address: SocketAddr,
    scheme: &'static str,
    state: Arc<Mutex<State>>,
}

impl Stub {
    pub fn new(answer: impl Fn(&Request) -> Reply + Send + 'static) -> Self {
        Self::listen(Box::new(answer), None)
    }

    pub fn always(reply: Reply) -> Self {
        Self::new(move |_| reply.clone())
    }

    pub fn tls(config: ServerConfig, reply: Reply) -> Self {
        Self::listen(Box::new(move |_| reply.clone()), Some(Arc::new(config)))
    }

    /// The port is held until the tests end, so that a late probe never reaches another test's server.
    fn listen(answer: Answer, tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, scheme) = (listener.local_addr().unwrap(), if tls.is_some() { "https" } else { "http" });
        let state = Arc::new(Mutex::new(State { answer, requests: Vec::new(), connections: 0 }));
        let shared = Arc::downgrade(&state);
        let accept = move |stream: TcpStream| {
            if let Some(state) = shared.upgrade() {
                state.lock().unwrap().connections += 1;
            }
            let (state, tls) = (shared.clone(), tls.clone());
            std::thread::spawn(move || match tls {
                Some(config) => serve(StreamOwned::new(ServerConnection::new(config).unwrap(), stream), &state),
                None => serve(stream, &state),
            });
        };
        std::thread::spawn(move || listener.incoming().flatten().for_each(accept));
        Self { address, scheme, state }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.address)
    }

    /// Gives this reply from now on.
    pub fn set(&self, reply: Reply) {
        self.state.lock().unwrap().answer = Box::new(move |_| reply.clone());
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    /// Those that never led to a request count too.
    pub fn connections(&self) -> usize {
        self.state.lock().unwrap().connections
    }

    /// Returns when a prober has had the present reply and, not content with it, has asked again.
    #[track_caller]
    pub fn until_asked_again(&self) {
        let before = self.requests().len();
        until("the server has been asked twice more", || self.requests().len() >= before + 2);
    }
}

fn serve(mut stream: impl Read + Write, state: &Weak<Mutex<State>>) -> io::Result<()> {
    let (mut head, mut reader) = (String::new(), BufReader::new(&mut stream));
    while reader.read_line(&mut head)? > 2 {}
    let (Some(path), Some(state)) = (head.split(' ').nth(1), state.upgrade()) else { return Ok(()) };
    let request = Request { path: path.into(), head };
    let Reply { status, headers, body } = {
        let mut state = state.lock().unwrap();
        state.requests.push(request.clone());
        (state.answer)(&request)
    };
    let head =
        format!("HTTP/1.1 {status} Stub\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n", body.len());
    stream.write_all(&[head.as_bytes(), &body].concat())?;
    stream.flush()
}
