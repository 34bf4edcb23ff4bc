//! `nats://[LOGIN@]SERVER[,SERVER…][/NAMESPACE][?OPTION=VALUE&…]`. No message here quotes the address, since any part
//! of a mistyped one may be a secret.

use std::fmt::{self, Display};
use std::path::PathBuf;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use waitfold_core::error::ensure;
use waitfold_core::{Error, Result, Span, text};
use waitfold_sys::Env;

/// Holds a token or `USER:PASSWORD`, for an address that has no login.
pub const LOGIN_VARIABLE: &str = "WAITFOLD_NATS_AUTH";
const OPTIONS: [&str; 7] = ["auth", "creds", "ca", "replicas", "heartbeat", "state", "max_bytes"];
const DEFAULT_PORT: u16 = 4222;
const DEFAULT_HEARTBEAT: Span = Span::seconds(5);
const SMALLEST_MAX_BYTES: i64 = 1 << 20;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'&').add(b'@').add(b',').add(b' ');

/// A parsed address. `Display` leaves out the login.
#[derive(Clone, Default)]
pub struct Address {
    pub is_tls: bool,
    /// Each is `host:port`.
    pub servers: Vec<String>,
    pub namespace: String,
    /// A token, or `USER:PASSWORD`.
    pub login: Option<String>,
    /// A file that holds the login.
    pub auth: Option<PathBuf>,
    pub creds: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    pub replicas: Option<u8>,
    /// The size of both streams together.
    pub max_bytes: Option<i64>,
    heartbeat: Option<Span>,
    /// Stands for `XDG_STATE_HOME`, which hosts do not pass on.
    state: Option<PathBuf>,
}

impl Address {
    /// Nothing if `text` is a path.
    pub fn parse(text: &str, env: &Env) -> Option<Result<Self>> {
        let text = text.trim();
        let (scheme, _) = text.split_once("://").filter(|(scheme, _)| !scheme.contains('/'))?;
        Some(Self::read(scheme, text, env).map_err(|error| error.within("--db")))
    }

    fn read(scheme: &str, text: &str, env: &Env) -> Result<Self> {
        let is_known = ["nats", "tls"].iter().any(|known| known.eq_ignore_ascii_case(scheme));
        ensure(is_known, "", "must be a path, or start with nats:// or tls://")?;
        let state = env.var("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let mut address = Self { state, ..Self::default() };
        // A password may hold `?`, and the path in an option may hold `@`.
        let first_option = OPTIONS.iter().filter_map(|name| text.find(&format!("?{name}="))).min();
        let (list, options) = text.split_at(first_option.unwrap_or(text.len()));
        let mut rest = list;
        while !rest.is_empty() {
            let end = [",nats://", ",tls://"].iter().filter_map(|next| rest.find(next)).min().unwrap_or(rest.len());
            address.add_servers(&rest[..end])?;
            rest = rest.get(end + 1..).unwrap_or_default();
        }
        for option in options.trim_start_matches('?').split('&').filter(|option| !option.is_empty()) {
            address.set(option, env)?;
        }
        if address.namespace.is_empty() {
            address.namespace = "default".into();
        }
        let logins = [address.login.is_some(), address.auth.is_some(), address.creds.is_some()];
        match logins.into_iter().filter(|is_given| *is_given).count() {
            0 => address.login = env.var(LOGIN_VARIABLE).map(Into::into),
            count => ensure(count == 1, "", "takes only one of a login, auth= and creds=")?,
        }
        Ok(address)
    }

    fn add_servers(&mut self, url: &str) -> Result<()> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        self.is_tls |= scheme.eq_ignore_ascii_case("tls");
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        if !login.is_empty() {
            self.login = Some(percent_decode_str(login).decode_utf8_lossy().into());
        }
        ensure(!rest.contains('?'), "", unknown_option())?;
        let (servers, namespace) = rest.split_once('/').unwrap_or((rest, ""));
        let namespace = namespace.trim_end_matches('/');
        let is_plain = namespace.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        ensure(is_plain && namespace.len() <= 64, "", "the namespace must be up to 64 letters, digits, - or _")?;
        if !namespace.is_empty() {
            ensure(self.namespace.is_empty() || self.namespace == namespace, "", "names two namespaces")?;
            self.namespace = namespace.into();
        }
        for server in servers.split(',') {
            let url = url::Url::parse(&format!("nats://{}", server.trim().to_ascii_lowercase())).ok();
            let server = url.and_then(|url| Some(format!("{}:{}", url.host()?, url.port().unwrap_or(DEFAULT_PORT))));
            self.servers.push(server.ok_or_else(|| Error::new("each server must be HOST or HOST:PORT"))?);
        }
        Ok(())
    }

    fn set(&mut self, option: &str, env: &Env) -> Result<()> {
        let (name, value) = option.split_once('=').unwrap_or_default();
        let value = percent_decode_str(value).decode_utf8_lossy();
        let path = || env.absolute(value.as_ref().as_ref()).map(Some);
        match name {
            "auth" => self.auth = path()?,
            "creds" => self.creds = path()?,
            "ca" => (self.ca, self.is_tls) = (path()?, true),
            "state" => self.state = path()?,
            "replicas" => {
                self.replicas = value.parse().ok().filter(|count| (1..=5).contains(count));
                ensure(self.replicas.is_some(), "", "replicas must be from 1 to 5")?;
            }
            "max_bytes" => {
                self.max_bytes = size(&value).filter(|bytes| *bytes >= SMALLEST_MAX_BYTES);
                ensure(
                    self.max_bytes.is_some(),
                    "",
                    "max_bytes must be at least 1MiB, as a whole number of bytes, KiB, MiB or GiB",
                )?;
            }
            "heartbeat" => {
                let range = Span::millis(100)..=Span::seconds(3600);
                self.heartbeat = value.parse().ok().filter(|period| range.contains(period));
                ensure(self.heartbeat.is_some(), "", "heartbeat must be from 100ms to 1h")?;
            }
            _ => return Err(Error::new(unknown_option())),
        }
        Ok(())
    }

    pub fn heartbeat(&self) -> Span {
        self.heartbeat.unwrap_or(DEFAULT_HEARTBEAT)
    }

    /// Where this machine keeps what belongs to these servers and this namespace. It lies outside the default store's
    /// folder, which sandboxes may write.
    pub fn data_folder(&self, env: &Env) -> Result<PathBuf> {
        let mut servers = self.servers.clone();
        servers.sort();
        let name = format!("{}-{:x}", self.namespace, text::fingerprint(servers.join(",").as_bytes()));
        let state = self.state.clone().map_or_else(|| env.xdg("XDG_STATE_HOME", ".local/state"), Ok)?;
        Ok(state.join("waitfold-nats").join(name))
    }
}

fn size(text: &str) -> Option<i64> {
    let text = text.to_ascii_lowercase();
    let units = [("kib", 10), ("mib", 20), ("gib", 30), ("", 0)];
    let (count, shift) = units.into_iter().find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)))?;
    count.parse::<i64>().ok()?.checked_mul(1 << shift)
}

fn unknown_option() -> String {
    format!("has an unknown option: use {}", OPTIONS.join(", "))
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}/{}", if self.is_tls { "tls" } else { "nats" }, self.servers.join(","), self.namespace)?;
        let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.to_string_lossy().into_owned());
        let (replicas, heartbeat) = (self.replicas.map(|it| it.to_string()), self.heartbeat.map(|it| it.to_string()));
        let max_bytes = self.max_bytes.map(|it| it.to_string());
        let values =
            [path(&self.auth), path(&self.creds), path(&self.ca), replicas, heartbeat, path(&self.state), max_bytes];
        let given = OPTIONS.iter().zip(values).filter_map(|(name, value)| Some((name, value?)));
        given.enumerate().try_for_each(|(place, (name, value))| {
            write!(f, "{}{name}={}", if place == 0 { '?' } else { '&' }, utf8_percent_encode(&value, ESCAPED))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Address> {
        Address::parse(text, &Env { cwd: "/app".into(), ..Env::default() }).unwrap()
    }

    #[test]
    fn an_address_displays_as_one_that_means_the_same_without_its_login() {
        let with_path = format!("tls://a:4222/default?ca=/app{}c%40d%26e&replicas=3", std::path::MAIN_SEPARATOR);
        for (text, shown, login) in [
            ("NATS://Hub", "nats://hub:4222/default", None),
            ("nats://ann:a/b?c@d,e%25@a:1,[::1]/web/", "nats://a:1,[::1]:4222/web", Some("ann:a/b?c@d,e%")),
            ("nats://s3cret@a,tls://s3cret@b/web", "tls://a:4222,b:4222/web", Some("s3cret")),
            ("nats://a?max_bytes=2mib", "nats://a:4222/default?max_bytes=2097152", None),
            ("nats://a?ca=c@d%26e&replicas=3", with_path.as_str(), None),
        ] {
            let address = parse(text).unwrap();
            assert_eq!((address.to_string().as_str(), address.login.as_deref()), (shown, login));
            assert_eq!(parse(shown).unwrap().to_string(), shown);
        }
    }

    #[test]
    fn a_bad_address_is_refused_without_being_quoted() {
        for text in
            ["nts://s3cret@a", "nats://u:s3cret", "nats://a?token=s3cret", "nats://a/s3cret.x", "nats://s3cret@"]
        {
            let error = parse(text).err().unwrap().to_string();
            assert!(error.starts_with("--db: ") && !error.contains("s3cret"), "{error}");
        }
    }
}
