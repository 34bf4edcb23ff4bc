//! Sockets on Windows.

use std::io;
use std::path::Path;

const WSAEACCES: u32 = 10013;

pub async fn connect_socket(_: &Path) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "on Windows only a port can be waited for"))
}

/// A sandbox here is a firewall rule.
pub fn is_forbidden(cause: &io::Error) -> bool {
    super::is_error(cause, WSAEACCES)
}
