//! All code that depends on the operating system.

mod family;
mod files;
mod folder;
mod group;
pub mod process;
pub mod relay;
pub mod signals;
mod socket;
mod workplace;

pub use self::files::{
    PROGRAM_FOLDERS, Stamp, can_spare, descriptor_limit, has_other_names, is_executable, is_held, is_remote, is_silent,
    is_writable, open_regular, path_of,
};
pub use self::folder::{Access, Folder, create_private_file, create_private_folders};
pub use self::group::{Group, exit_code};
pub use self::socket::connect_socket;
pub use self::workplace::pin_folder;
