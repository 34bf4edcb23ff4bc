//! What a tool call does to a shell command, as a function call or as a script in code mode.

use serde_json::Value;

/// A command is named by its session number.
#[derive(Debug, PartialEq, Eq)]
pub enum Call {
    Start,
    Poll(String),
    /// Code mode's `wait`, for a script that has yielded.
    CellWait,
    WorkerWait,
    /// It may send text to this command, or to any if the number is not written out.
    Input(Option<String>),
    Other,
}

impl Call {
    pub fn of(item: &Value) -> Self {
        let source = item["input"].as_str().or(item["arguments"].as_str()).unwrap_or_default();
        match item["name"].as_str().unwrap_or_default() {
            "exec" => Self::of_script(source),
            "exec_command" => Self::Start,
            "write_stdin" => Self::of_write(source),
            "wait_agent" => Self::WorkerWait,
            "wait" if value_of("cell_id", source).is_some() => match value_of("terminate", source) {
                Some(value) if value.starts_with("true") => Self::Other,
                _ => Self::CellWait,
            },
            _ => Self::Other,
        }
    }

    pub fn is_poll(&self) -> bool {
        matches!(self, Self::Poll(_) | Self::CellWait)
    }

    fn of_script(script: &str) -> Self {
        let calls: Vec<_> = script.split("tools.").skip(1).collect();
        let writes = calls.iter().filter_map(|call| call.strip_prefix("write_stdin"));
        let mut writes: Vec<_> = writes.map(Self::of_write).collect();
        match calls[..] {
            [call] if call.starts_with("exec_command") => Self::Start,
            [_] => writes.pop().unwrap_or(Self::Other),
            _ if writes.iter().all(Self::is_poll) => Self::Other,
            _ => Self::Input(None),
        }
    }

    fn of_write(arguments: &str) -> Self {
        let digits = |value: &str| value.chars().take_while(char::is_ascii_digit).collect::<String>();
        let id = value_of("session_id", arguments).map(digits).filter(|id| !id.is_empty());
        let is_empty = |value: &str| ["\"\"", "''", "``", "null"].iter().any(|empty| value.starts_with(empty));
        let sends_nothing = value_of("chars", arguments).map_or(!arguments.contains("chars"), is_empty);
        match id {
            Some(id) if sends_nothing => Self::Poll(id),
            id => Self::Input(id),
        }
    }
}

/// The text from the value of `key` on, in JSON or in a JavaScript object.
fn value_of<'a>(key: &str, source: &'a str) -> Option<&'a str> {
    let rest = source.split_once(key)?.1.trim_start_matches(['"', '\'']);
    Some(rest.trim_start().strip_prefix(':')?.trim_start())
}

/// What the command printed, without Codex's header.
pub fn printed(output: &Value) -> String {
    let parts = output.as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
    let text: String = output.as_str().into_iter().chain(parts).collect();
    let body = text.split_once("Output:\n").map_or(text.as_str(), |(_, body)| body);
    // A script prints either the tool's whole result or a text of its own.
    let result: Value = serde_json::from_str(body).unwrap_or_default();
    result["output"].as_str().unwrap_or(body).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_script_that_plainly_polls_one_command_is_a_poll() {
        for (script, call) in [
            ("const r = await tools.write_stdin({session_id: 7, chars: ''}); text(r.output)", Call::Poll("7".into())),
            ("text(await tools.write_stdin({\"session_id\":7}))", Call::Poll("7".into())),
            ("await tools.write_stdin({session_id: 7, chars: 'y\\n'})", Call::Input(Some("7".into()))),
            ("await tools.write_stdin({session_id: 7, chars})", Call::Input(Some("7".into()))),
            ("await tools.write_stdin({session_id: id, chars: ''})", Call::Input(None)),
            ("await tools.write_stdin({session_id: 7}); await tools.apply_patch(p)", Call::Other),
            ("text(1)", Call::Other),
        ] {
            assert_eq!(Call::of_script(script), call, "{script}");
        }
    }
}
