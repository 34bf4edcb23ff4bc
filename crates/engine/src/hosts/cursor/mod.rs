//! cursor

pub mod events;
