//! What the network probes share: where a name leads, and what a failure to connect means.

use std::error::Error as StdError;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use waitfold_core::{Error, policy};

/// `localhost` is both loopback addresses whatever the hosts file says, since a server may listen on either.
pub async fn addresses(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    match host.trim_matches(['[', ']']).parse() {
        Ok(address) => Ok(vec![SocketAddr::new(address, port)]),
        Err(_) if policy::is_loopback(host) => {
            Ok(vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()])
        }
        Err(_) => Ok(tokio::net::lookup_host((host, port)).await?.collect()),
    }
}

/// The root cause. It may pass, unless a sandbox forbids the network.
pub fn failure(error: &(dyn StdError + 'static)) -> Error {
    let root = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    if root.downcast_ref::<io::Error>().is_some_and(waitfold_sys::platform::is_forbidden) {
        return Error::new("this sandbox forbids the network: wait through the MCP tool instead");
    }
    Error::new(root.to_string().split(" (os error").next().unwrap_or_default()).transient()
}
