//! Sockets that live in the file system.

use std::io;
use std::path::Path;

/// Connects, and hangs up. A path that is too long for a socket is `InvalidInput`.
pub async fn connect_socket(path: &Path) -> io::Result<()> {
    tokio::net::UnixStream::connect(path).await.map(drop)
}
