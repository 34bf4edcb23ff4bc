use crate::hosts::Hook;

pub const HOOKS: &[Hook] = &[Hook::on("subagentStart"), Hook::on("subagentStop"), Hook::on("sessionEnd")];
