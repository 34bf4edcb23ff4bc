use crate::hosts::Hook;

pub const HOOKS: &[Hook] = &[
    Hook::on("SubagentStart"),
    Hook::on("SubagentStop"),
    Hook::on("StopFailure"),
    Hook::on("TeammateIdle"),
    Hook::on("PermissionRequest"),
    Hook::on("Stop"),
    Hook::on("SessionEnd"),
    Hook::on("UserPromptSubmit"),
    Hook::matching("PreToolUse", "^(SendMessage|mcp__(plugin_waitfold_)?waitfold__.*)$"),
    Hook::matching("PostToolUse", "^(Agent|SendMessage|TaskStop|Bash|Monitor|SubagentHandback)$"),
];
