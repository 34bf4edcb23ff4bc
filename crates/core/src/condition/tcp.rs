//! `tcp`: a port or a unix socket takes a connection.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Host;

use super::{Flag, Setting, Spec, Usage};
use crate::error::ensure;
use crate::policy::{self, Need};
use crate::{Error, Result, Span, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tcp {
    #[schemars(extend("type" = ["string", "integer"]))]
    pub address: String,
    /// Ready when nothing listens there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub missing: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe_timeout: Option<Span>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Endpoint {
    Port { host: String, port: u16 },
    Socket(PathBuf),
}

impl Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port { host, port } => write!(f, "{host}:{port}"),
            Self::Socket(path) => write!(f, "{}", path.display()),
        }
    }
}

impl Tcp {
    pub const USAGE: Usage = Usage {
        flags: &[Flag {
            name: "tcp",
            value_name: "ADDRESS",
            field: "address",
            help: "HOST:PORT, a local port or a unix socket takes a connection",
        }],
        tool_fields: "address",
    };

    pub const DEFAULT_PROBE_TIMEOUT: Span = Span::seconds(3);

    pub fn endpoint(&self) -> Result<Endpoint> {
        let address = self.address.trim();
        if let Some(path) = address.strip_prefix("unix:").filter(|rest| rest.parse::<u16>().is_err()) {
            return Ok(Endpoint::Socket(path.strip_prefix("//").unwrap_or(path).into()));
        }
        let address = address.strip_prefix("tcp://").unwrap_or(address);
        let is_path = address.starts_with(['/', '.', '~']);
        ensure(is_path || !address.contains("://"), "address", "is a URL: give host:port, or use an http condition")?;
        if is_path || (!address.contains(':') && (address.contains('/') || address.ends_with(".sock"))) {
            return Ok(Endpoint::Socket(address.into()));
        }
        let malformed = || {
            let forms = "host:port (IPv6 as [::1]:80), a port from 1 to 65535, or a socket's path, as in ./app.sock";
            Error::at("address", format_args!("must be {forms}"))
        };
        let (host, port) = address.rsplit_once(':').unwrap_or(("", address));
        let port = port.parse().ok().filter(|port| *port != 0).ok_or_else(malformed)?;
        let host = Host::parse(if host.is_empty() { "localhost" } else { host }).map_err(|_| malformed())?;
        Ok(Endpoint::Port { host: host.to_string(), port })
    }
}

impl Spec for Tcp {
    fn check(&mut self, setting: &Setting<'_>) -> Result<()> {
        self.address = match self.endpoint()? {
            Endpoint::Socket(path) => setting.scope.absolute("address", Path::new(&path))?.display().to_string(),
            port => port.to_string(),
        };
        Ok(())
    }

    fn name(&self) -> (&'static str, Value) {
        ("address", self.address.as_str().into())
    }

    fn needs(&self) -> Vec<Need> {
        let need = self.endpoint().ok().and_then(|endpoint| match endpoint {
            Endpoint::Port { host, port } => policy::host_need(&host, port),
            Endpoint::Socket(path) => Some(Need::Socket(path)),
        });
        need.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tcp(address: &str) -> Tcp {
        Tcp { address: address.into(), ..Tcp::default() }
    }

    #[test]
    fn every_spelling_of_an_address_is_read() {
        for (given, read) in [
            ("80", "localhost:80"),
            (" :80 ", "localhost:80"),
            ("tcp://DB.test:5432", "db.test:5432"),
            ("[0::1]:80", "[::1]:80"),
            ("unix:80", "unix:80"),
        ] {
            assert!(matches!(tcp(given).endpoint(), Ok(port @ Endpoint::Port { .. }) if port.to_string() == read));
        }
        for (given, path) in [("/a:1", "/a:1"), ("run/a", "run/a"), ("a.sock", "a.sock"), ("unix:///a", "/a")] {
            assert_eq!(tcp(given).endpoint(), Ok(Endpoint::Socket(path.into())));
        }
        for bad in ["", "0", "65536", "localhost", "::1", "a b:1", "u@h:1", "http://h:1", "localhost:80/health"] {
            assert!(tcp(bad).endpoint().is_err(), "{bad}");
        }
    }

    #[test]
    fn another_host_and_a_socket_pass_the_gate() {
        assert_eq!(tcp("db.test:5432").needs(), [Need::Host("db.test".into(), 5432)]);
        assert_eq!(tcp("/run/a.sock").needs(), [Need::Socket("/run/a.sock".into())]);
        assert!(["80", "127.0.0.1:80", "[::1]:80"].into_iter().all(|address| tcp(address).needs().is_empty()));
    }
}
