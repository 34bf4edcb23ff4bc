//! Whether the process has a stdout. The standard library takes a write to a missing one for success.

use std::os::windows::io::AsRawHandle;

pub fn is_stdout_closed() -> bool {
    std::io::stdout().as_raw_handle().is_null()
}
