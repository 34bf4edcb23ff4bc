//! Sockets on Unix.

use std::io;
use std::path::Path;

/// Connects, and hangs up. A path that is too long for a socket is `InvalidInput`.
pub async fn connect_socket(path: &Path) -> io::Result<()> {
    tokio::net::UnixStream::connect(path).await.map(drop)
}

/// Whether this is how a sandbox refuses the network.
pub fn is_forbidden(cause: &io::Error) -> bool {
    cause.raw_os_error() == Some(libc::EPERM)
}
