//! The `tcp` condition.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
#[cfg(unix)] // needs Unix sockets
use std::os::unix::net::UnixListener;

use tokio::net::TcpSocket;

use crate::support::*;

/// One port, held in both families so that no probe reaches another test's server. It refuses until told to listen.
struct Port {
    number: u16,
    v4: TcpSocket,
    /// Absent on a machine without IPv6.
    v6: Option<TcpSocket>,
}

impl Port {
    fn hold() -> Self {
        until_some("a port is free in both retention_policies", || {
            let v4 = TcpSocket::new_v4().unwrap();
            v4.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
            let number = v4.local_addr().unwrap().port();
            match TcpSocket::new_v6().and_then(|v6| v6.bind((Ipv6Addr::LOCALHOST, number).into()).map(|()| v6)) {
                Err(cause) if cause.kind() == std::io::ErrorKind::AddrInUse => None,
                Err(_) => {
                    skip::because("there is no IPv6, so only IPv4 is tried");
                    Some(Self { number, v4, v6: None })
                }
                Ok(v6) => Some(Self { number, v4, v6: Some(v6) }),
            }
        })
    }
}

fn listen(socket: &TcpSocket, backlog: i32) -> SocketAddr {
    listen_on(socket, backlog);
    socket.local_addr().unwrap()
}

/// Makes further connections hang, by filling the backlog with the one returned.
fn jam(socket: &TcpSocket) -> TcpStream {
    TcpStream::connect(listen(socket, 0)).unwrap()
}

fn tcp(address: impl Into<Value>) -> Value {
    json!({"targets": [{"kind": "tcp", "address": address.into()}]})
}

#[test]
fn localhost_is_reached_in_whichever_family_starts_to_listen() {
    let sandbox = Sandbox::new();
    for is_v6 in [false, true] {
        let port = Port::hold();
        let Some(socket) = (if is_v6 { port.v6.as_ref() } else { Some(&port.v4) }) else { continue };
        let name = format!("localhost:{}", port.number);
        let waits = [json!(name), json!(port.number), json!(port.number.to_string())].map(|at| sandbox.block(tcp(at)));
        let mut by_flag = sandbox.cli(&["await", "--timeout", "50", "--tcp-port"]).arg(port.number.to_string()).spawn();
        by_flag.until_blocked();
        listen(socket, 16);
        for wait in waits {
            assert_has(&wait.result(), json!({"status": "matched", "ready": [{"kind": "tcp", "address": name}]}));
        }
        by_flag.finish().success();
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux lets a connection hang on a full backlog")]
#[test]
fn an_address_that_hangs_does_not_hold_up_the_other() {
    let (sandbox, port) = (Sandbox::new(), Port::hold());
    let _filler = jam(&port.v4);
    let hasty = json!({"kind": "tcp", "address": port.number, "probe_timeout": 0.05});
    sandbox.assert_timeout_shows(json!({"targets": [hasty]}), "no answer in 0.05s");
    if let Some(v6) = &port.v6 {
        listen(v6, 16);
        sandbox.run(&["wait", "--tcp", &port.number.to_string(), "--probe-timeout", "1h"]).success();
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux refuses at once on a port that is just bound")]
#[test]
fn a_timeout_says_that_the_port_refused() {
    let (sandbox, port) = (Sandbox::new(), Port::hold());
    sandbox.assert_timeout_shows(tcp(port.number), "Connection refused");
}

#[cfg(unix)] // needs Unix sockets
#[test]
fn a_socket_counts_once_something_listens_on_it() {
    let sandbox = Sandbox::new();
    let stale = sandbox.write("app.sock", "");
    let wait = sandbox.block(tcp("app.sock"));
    std::fs::remove_file(&stale).unwrap();
    let _server = UnixListener::bind(&stale).unwrap();
    assert_has(&wait.result(), json!({"status": "matched", "ready": [{"address": stale}]}));
}

#[test]
fn what_can_never_answer_is_refused_at_once() {
    let sandbox = Sandbox::new();
    for address in [json!(0), json!(70_000), json!("localhost"), json!(""), json!(format!("./{}", "x".repeat(200)))] {
        assert_refused(&sandbox.wait(tcp(address)), "targets[0].address");
    }
}

#[cfg(unix)] // needs Unix sockets
#[test]
fn over_mcp_a_socket_outside_the_project_needs_permission_even_through_a_link() {
    let sandbox = Sandbox::new();
    let outside = sandbox.root.join("outside.sock");
    let server = UnixListener::bind(&outside).unwrap();
    server.set_nonblocking(true).unwrap();
    let _inside = UnixListener::bind(sandbox.path("inside.sock")).unwrap();
    let mut mcp = sandbox.mcp();
    assert_has(&mcp.wait(tcp("inside.sock")), json!({"status": "matched"}));

    let turned_later = mcp.block(tcp("link.sock"));
    sandbox.link("link.sock", &outside);
    assert_refused(&mcp.result(turned_later), "waitfold allow path");
    for address in [json!(outside), json!("link.sock")] {
        assert_refused(&mcp.wait(tcp(address)), "waitfold allow path");
    }
    assert!(server.accept().is_err());

    sandbox.cli(&["allow", "path"]).arg(&outside).run().success();
    assert_has(&mcp.wait(tcp("link.sock")), json!({"status": "matched"}));
}

#[test]
fn a_port_that_drops_each_connection_is_pending_until_it_keeps_one() {
    let sandbox = Sandbox::new();
    let proxy = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let wait = sandbox.waiter(tcp(proxy.local_addr().unwrap().to_string())).spawn();
    proxy.set_nonblocking(true).unwrap();
    for _ in 0..3 {
        until("it tries again", || proxy.accept().is_ok());
    }
    assert_has(&wait.result(), json!({"status": "matched"}));
}

#[cfg(target_os = "linux")] // only there does `shutdown` end the listening and keep the port
#[test]
fn missing_waits_until_nothing_listens() {
    use std::os::fd::AsRawFd;

    let (sandbox, port) = (Sandbox::new(), Port::hold());
    let address = listen(&port.v4, 128).to_string();
    let flags = ["wait", "--tcp", &address, "--missing"];
    sandbox.cli(&flags).args(["--timeout", "1s"]).run().exits(124);
    let wait = sandbox.cli(&flags).spawn().blocked();
    // SAFETY: `shutdown` takes no pointer, and the descriptor is open. It ends the listening.
    assert_eq!(unsafe { libc::shutdown(port.v4.as_raw_fd(), libc::SHUT_RD) }, 0);
    assert_has(&wait.result(), json!({"ready": [{"state": "absent"}]}));
    sandbox.run(&["wait", "--tcp", "./absent.sock", "--missing"]).success();
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs libfaketime")]
#[test]
fn a_deadline_that_passed_in_a_sleep_leaves_a_last_try() {
    let Some(clock) = Clock::stopped() else { return };
    for (comes_up, status) in [(true, "matched"), (false, "timed_out")] {
        let (sandbox, server) = (Sandbox::new(), Stub::always(Reply::new(503, "")));
        clock.stop_ahead(0);
        let request = json!({"targets": [{"kind": "http", "url": server.url("/")}], "interval": "1h", "timeout": "5m"});
        let waits = [(); 2].map(|()| clock.govern(sandbox.waiter(request.clone())).spawn().blocked());
        until("both have tried", || server.requests().len() == 2);
        let [running, cut] = waits;
        let continuation = cut.cancel()["continue_wait"].take();
        if comes_up {
            server.set(Reply::new(200, ""));
        }
        clock.stop_ahead(10);
        assert_eq!(running.result()["status"], status);
        assert_eq!(clock.govern(sandbox.waiter(continuation)).run().json()["status"], status);
        assert_eq!(server.requests().len(), 4);
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs namespaces")]
#[test]
fn over_mcp_a_port_is_not_free_while_a_sandboxed_command_listens_on_it() {
    if !can_unshare() || skip::unless_installed("python3").is_none() {
        return;
    }
    let sandbox = Sandbox::new();
    let port = Port::hold();
    let script =
        format!("import socket; s = socket.create_server(('', {})); print('up', flush=True); input()", port.number);
    let server =
        sandbox.program("unshare").args(["-Urnpf", "--kill-child", "python3", "-c", &script]).open_stdin().spawn();
    until("it listens", || server.stdout().contains("up"));
    let mut mcp = sandbox.mcp();
    let request = json!({"targets": [{"kind": "tcp", "address": port.number, "missing": true}]});
    let held = until_some("the port has been tried", || {
        let result = mcp.wait(with(request.clone(), json!({"timeout": "500ms"})));
        assert_eq!(result["status"], "timed_out");
        result["pending"][0]["note"].as_str().map(str::to_owned)
    });
    assert!(held.contains("inside its sandbox"), "{held}");
    server.finish();
    assert_eq!(mcp.wait(request)["status"], "matched");
}
