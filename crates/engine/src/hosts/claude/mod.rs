//! claude

pub mod events;
