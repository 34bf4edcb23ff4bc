//! Logins and TLS. A secret is never shown.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use nkeys::KeyPair;

use super::*;

const SECRET: &str = "s3cret";

fn send(sandbox: &Sandbox, address: &str) -> Value {
    let finished = sandbox.run(&["--db", address, "signal", "go"]);
    assert!(!format!("{}{}", finished.stdout, finished.stderr).contains(SECRET));
    finished.json()
}

#[test]
fn a_login_comes_from_the_address_a_variable_or_a_file() {
    for (config, login) in [("token: s3cret", "s3cret"), ("user: ann, password: s3cret", "ann:s3cret")] {
        let Some(server) = Server::start(&format!("authorization {{ {config} }}")) else { return };
        let (sandbox, address) = (Sandbox::new(), server.address());
        sandbox.write("login", format!("\u{feff}{login}\r\n"));
        assert_refused(&send(&sandbox, &address), "refused the login");
        assert_refused(&send(&sandbox, &address.replace("//", &format!("//{login}x@"))), "refused the login");
        assert_eq!(send(&sandbox, &address.replace("//", &format!("//{login}@")))["seq"], 1);
        assert_eq!(send(&sandbox, &format!("{address}?auth=login"))["seq"], 2);
        assert_eq!(send(&sandbox.with_env("WAITFOLD_NATS_AUTH", login), &address)["seq"], 3);
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
#[test]
fn a_login_reaches_no_output_argument_file_or_config() {
    let Some(server) = Server::start("authorization { token: s3cret }") else { return };
    let sandbox = machine(&server.address().replace("//", "//s3cret@"));
    sandbox
        .run(&["run", "--detach", "--name", "parent", "--", "sh", "-c", r"tr '\0' ' ' </proc/$PPID/cmdline"])
        .success();
    let arguments = sandbox.wait(json!({"jobs": ["parent"]}))["ready"][0]["output"].to_string();
    assert!(arguments.contains("--db nats://127.0.0.1") && !arguments.contains(SECRET), "{arguments}");
    for command in ["doctor", "agents"] {
        assert!(!sandbox.run(&[command]).stdout.contains(SECRET));
    }
    assert_refused(&sandbox.run(&["setup", "codex"]).json(), "auth=FILE");
    let address = format!("{}?auth={}", server.address(), sandbox.write("login", SECRET).display());
    sandbox.run(&["--db", &address, "setup", "codex"]).success();
    assert!(sandbox.read(sandbox.home.join(".codex/config.toml")).contains("/default?auth=/"));
    sandbox.program("grep").args(["-rq", SECRET]).arg(&sandbox.home).run().exits(1);
}

#[test]
fn a_team_needs_only_its_own_subjects() {
    let allowed = r#"["waitfold.web.>", "$JS.API.STREAM.*.waitfold-log-web", "$JS.API.STREAM.MSG.*.waitfold-log-web",
        "$JS.API.STREAM.*.waitfold-marks-web", "$JS.API.STREAM.MSG.*.waitfold-marks-web"]"#;
    let user =
        format!(r#"user: web, password: s3cret, permissions: {{publish: {allowed}, subscribe: "waitfold.web.>"}}"#);
    let Some(server) = Server::start(&format!("authorization {{ users: [{{ {user} }}] }}")) else { return };
    let address = server.address().replace("//", "//web:s3cret@");
    let sandbox = machine(&format!("{address}/web"));
    let (waiting, _) = stored_wait(&sandbox, json!({"targets": [signal("go")]}));
    sandbox.signal("go", &[]);
    assert_eq!(waiting.result()["status"], "matched");
    assert_refused(&send(&sandbox, &format!("{address}/ops")), "Permissions Violation");
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, nats: Value) -> String {
    let nats = with(nats, json!({"version": 2}));
    let claims = json!({"iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": nats});
    let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims];
    let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
fn a_credentials_file_signs_in() {
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let (system, team) = (KeyPair::new_account(), KeyPair::new_account());
    let unlimited = json!({"subs": -1, "data": -1, "payload": -1});
    let account = |key: &KeyPair, limits| {
        let claims = json!({"type": "account", "limits": with(unlimited.clone(), limits)});
        format!("{}: {:?}", key.public_key(), jwt(&operator, key, claims))
    };
    let config = format!(
        "operator: {:?}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload: {{ {}, {} }}",
        jwt(&operator, &operator, json!({"type": "operator"})),
        system.public_key(),
        account(&system, json!({"conn": -1})),
        account(&team, json!({"conn": -1, "disk_storage": -1, "streams": -1})),
    );
    let Some(server) = Server::start(&config) else { return };
    let (sandbox, address) = (Sandbox::new(), format!("{}?creds=team.creds", server.address()));
    assert_refused(&send(&sandbox, &address), "cannot read");
    sandbox.write("team.creds", SECRET);
    assert_refused(&send(&sandbox, &address), "is not a NATS credentials file");
    let section = |name, text: String| format!("-----BEGIN {name}-----\r\n{text}\r\n------END {name}------\r\n\r\n");
    let token = jwt(&team, &user, with(unlimited.clone(), json!({"type": "user"})));
    sandbox.write("team.creds", section("NATS USER JWT", token) + &section("USER NKEY SEED", user.seed().unwrap()));
    assert_eq!(send(&sandbox, &address)["seq"], 1);
}

#[test]
fn tls_needs_a_trusted_certificate_and_is_never_given_up() {
    if skip::unless_installed("openssl").is_none() {
        return;
    }
    let sandbox = Sandbox::new();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=nats -keyout key -out cert";
    sandbox.program("openssl").args(request.split(' ')).run().success();
    let config = format!("tls {{ cert_file: {:?}, key_file: {:?} }}", sandbox.path("cert"), sandbox.path("key"));
    let (Some(server), Some(plain)) = (Server::start(&config), Server::start("")) else { return };
    let address = server.address().replace("nats:", "tls:");
    assert_refused(&send(&sandbox, &address), "ca=FILE");
    assert_eq!(send(&sandbox, &format!("{address}?ca=cert"))["seq"], 1);
    assert_eq!(send(&sandbox, &plain.address().replace("nats:", "tls:"))["status"], "error");
}
