//! URLs, all on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::support::*;

fn request(url: &str, more: Value) -> Value {
    json!({"targets": [with(json!({"kind": "http", "url": url}), more)]})
}

/// The card of a wait that has had the stub's answer and is still not content.
#[track_caller]
fn pending(wait: Run, stub: &Stub) -> Value {
    let wait = wait.spawn().blocked();
    stub.until_asked_again();
    let mut result = wait.blocked().cancel();
    assert_eq!(result["status"], "cancelled", "{result}");
    result["pending"][0].take()
}

#[test]
fn status_body_and_json_must_all_agree() {
    #[rustfmt::skip]
    let cases = [
        (200, "", json!({}), "ready"),
        (204, "", json!({}), "pending"),
        (204, "", json!({"status": "2xx"}), "ready"),
        (401, "", json!({"status": [200, "400-403"]}), "ready"),
        (404, "", json!({"status": [200, "400-403"]}), "pending"),
        (200, "db up\r\n", json!({"regex": "up$"}), "ready"),
        (200, "db down", json!({"text": "up"}), "pending"),
        (503, "db up", json!({"text": "up"}), "pending"),
        (200, "db up\npanic", json!({"text": "up", "fail_text": "panic"}), "failed"),
        (500, "panic", json!({"fail_text": "panic"}), "failed"),
        (200, "\u{feff}{\"a\": [1.0, true]}", json!({"json": {"/a/0": 1, "/a/1": true}}), "ready"),
        (200, r#"{"ready": true}"#, json!({"json": {"ready": true}}), "ready"),
        (200, r#"{"ready": false}"#, json!({"json": {"ready": true}}), "pending"),
        (200, r#"{"ready": "true"}"#, json!({"json": {"/ready": true}}), "pending"),
        (200, r#"{"other": null}"#, json!({"json": {"/ready": null}}), "pending"),
        (200, r#"{"ready": true"#, json!({"json": {"/ready": true}}), "pending"),
        (200, r#"{"id": 9007199254740993}"#, json!({"json": {"/id": 9007199254740992u64}}), "pending"),
    ];
    let sandbox = Sandbox::new();
    for (code, body, checks, state) in cases {
        let stub = Stub::always(Reply::new(code, body));
        let wait = sandbox.waiter(request(&stub.url("/"), checks));
        let card = if state == "pending" { pending(wait, &stub) } else { wait.run().json()[state][0].take() };
        assert_has(&card, json!({"state": state, "status_code": code}));
    }
}

#[test]
fn a_server_that_hangs_delays_neither_other_targets_nor_the_deadline() {
    let (sandbox, silent) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let hung = json!({"kind": "http", "url": silent.local_addr().unwrap().to_string(), "probe_timeout": "1h"});
    assert_eq!(sandbox.wait(json!({"targets": [hung], "timeout": "100ms"}))["status"], "timed_out");

    let stub = Stub::always(Reply::new(503, r#"{"ready": true}"#));
    let starting = json!({"kind": "http", "url": stub.url("/"), "json": {"/ready": true}});
    let wait = sandbox.block(json!({"targets": [hung, starting], "mode": "any"}));
    stub.until_asked_again();
    stub.set(Reply::new(200, r#"{"ready": false}"#));
    stub.until_asked_again();
    stub.set(Reply::new(200, r#"{"ready": true}"#));
    assert_has(&wait.result(), json!({"status": "matched", "ready": [{"url": stub.url("/")}]}));
}

#[test]
fn localhost_is_reached_directly_on_either_address_family() {
    let proxy = Stub::always(Reply::new(200, ""));
    let names = ["HTTP_PROXY", "http_proxy", "ALL_PROXY"];
    let sandbox = names.into_iter().fold(Sandbox::new(), |sandbox, name| sandbox.with_env(name, proxy.url("")));
    // A machine may have no IPv6.
    for listener in [TcpListener::bind("127.0.0.1:0").unwrap()].into_iter().chain(TcpListener::bind("[::1]:0")) {
        let url = format!("localhost:{}", listener.local_addr().unwrap().port());
        let wait = sandbox.waiter(request(&url, json!({"status": 204}))).spawn();
        listener.set_nonblocking(true).unwrap();
        let (mut stream, _) = until_some("the probe connects", || listener.accept().ok());
        // Except on Linux, it has the listener's mode.
        stream.set_nonblocking(false).unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
        assert_eq!(wait.result()["status"], "matched");
    }
    assert!(proxy.requests().is_empty());
}

#[test]
fn a_redirect_is_followed_only_on_request_and_takes_no_header_along() {
    let sandbox = Sandbox::new().with_env("TOKEN", "dummy-token");
    let elsewhere = Stub::always(Reply::new(200, ""));
    let login = Stub::always(Reply::redirect(&elsewhere.url("/")));
    assert_eq!(pending(sandbox.waiter(request(&login.url("/"), json!({}))), &login)["status_code"], 302);
    assert!(elsewhere.requests().is_empty());

    let follows = json!({"follow": true, "headers_env": {"X-Key": "TOKEN"}});
    assert_eq!(sandbox.wait(request(&login.url("/"), follows))["status"], "matched");
    assert!(login.requests().last().unwrap().head.contains("x-key: dummy-token"));
    assert!(!elsewhere.requests()[0].head.contains("dummy-token"));

    login.set(Reply::redirect(&elsewhere.url("/login?next=1")));
    let follows = request(&login.url("/"), json!({"follow": true}));
    assert_eq!(sandbox.wait(follows.clone())["ready"][0]["final_url"], elsewhere.url("/login?…"));
    assert_eq!(sandbox.mcp().wait(follows)["ready"][0]["final_url"], elsewhere.url("/…"));
}

#[test]
fn credentials_reach_the_server_and_no_result_or_store() {
    let sandbox = Sandbox::new().with_env("TOKEN", "s3cret/\"x");
    let echo = Stub::new(|request| Reply::new(200, json!({"echo": request.head}).to_string()));
    let at = echo.address;
    // Each with the form in which it travels.
    for (url, more, sent) in [
        (echo.url("/"), json!({"headers_env": {"Authorization": "Bearer TOKEN"}}), "s3cret"),
        (echo.url("/?token=s3cret"), json!({}), "s3cret"),
        (echo.url("/?token=s3cret%2Bx"), json!({}), "s3cret"),
        (format!("http://ci:s3cret@{at}/"), json!({}), "Y2k6czNjcmV0"),
    ] {
        let request = with(request(&url, with(more, json!({"text": "echo"}))), json!({"details": true}));
        let result = sandbox.waiter(request).run().success();
        assert!(echo.requests().last().unwrap().head.contains(sent));
        assert!(!format!("{result:?}").contains(sent), "{result:?}");
        assert!(!sandbox.store_holds("s3cret"));
    }
    let refusing = Stub::always(Reply::new(401, ""));
    let card = pending(sandbox.waiter(request(&refusing.url("/?key=s3cret"), json!({}))), &refusing);
    assert_has(&card, json!({"status_code": 401, "url": refusing.url("/?…")}));
    assert!(!sandbox.store_holds("s3cret"));
    assert_refused(&sandbox.wait(request(&echo.url("/"), json!({"headers_env": {"A": "UNSET"}}))), "is not set");
}

#[test]
fn a_self_signed_server_needs_its_certificate_or_insecure() {
    if skip::unless_installed("openssl").is_none() {
        return;
    }
    let sandbox = Sandbox::new();
    for name in ["own", "other"] {
        let words = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
        );
        sandbox.program("openssl").args(words.split(' ')).run().success();
    }
    let certificate = CertificateDer::from_pem_file(sandbox.path("own.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(sandbox.path("own.key")).unwrap();
    #[expect(deprecated, reason = "it is the provider that waitfold is built with")]
    let config = rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![certificate], key).unwrap();
    let stub = Stub::tls(config.clone(), Reply::new(200, ""));
    let url = stub.url("/");

    sandbox.write("windows.pem", format!("\u{feff}{}", sandbox.read("own.pem").replace('\n', "\r\n")));
    for trust in [json!({"ca_file": "own.pem"}), json!({"ca_file": "windows.pem"}), json!({"insecure": true})] {
        assert_eq!(sandbox.wait(request(&url, trust))["status"], "matched");
    }
    for trust in [json!({}), json!({"ca_file": "other.pem"})] {
        let distrusted = Stub::tls(config.clone(), Reply::new(200, ""));
        let wait = sandbox.block(request(&distrusted.url("/"), trust));
        until("the first try has ended", || distrusted.connections() > 1);
        let result = wait.blocked().cancel();
        assert!(result["pending"][0]["error"].to_string().contains("certificate"), "{result}");
        assert!(distrusted.requests().is_empty());
    }
    assert_eq!(stub.requests().len(), 3);
    assert_refused(&sandbox.wait(request(&url, json!({"ca_file": "own.key"}))), "no PEM certificate");
}
