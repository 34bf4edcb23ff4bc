use crate::hosts::Hook;

pub const HOOKS: &[Hook] = &[
    Hook::on("SessionStart"),
    Hook::on("SessionEnd"),
    Hook::on("SubagentStart"),
    Hook::on("SubagentStop"),
    Hook::on("PermissionRequest"),
    Hook::matching("PreToolUse", "^(collaborationfollowup_task|multi_agent_v1send_input)$"),
    Hook::matching(
        "PostToolUse",
        "^(collaboration(spawn_agent|followup_task|interrupt_agent)|spawn_agent|multi_agent_v1(send_input|close_agent))$",
    ),
    Hook::on("PreModelRequest"),
    Hook::on("PostModelRequest"),
];
