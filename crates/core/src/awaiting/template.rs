//! Text with `{TOKEN}`s in it.

/// Replaces each known token, in one pass. All other braces stay, so a template may be JSON. `{{TOKEN}}` is the text
/// `{TOKEN}`, and `{TOKEN:json}` is the value as a JSON string.
pub fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut filled = String::new();
    let mut rest = template;
    while let Some(brace) = rest.find('{') {
        filled += &rest[..brace];
        rest = &rest[brace + 1..];
        let (text, after) = values.iter().find_map(|token| expand(rest, *token)).unwrap_or(("{".into(), rest));
        filled += &text;
        rest = after;
    }
    filled + rest
}

/// If `rest`, which follows an opening brace, starts with this token: its replacement, and the text after it.
fn expand<'a>(rest: &'a str, (name, value): (&str, &str)) -> Option<(String, &'a str)> {
    let after = |opening: &str, closing: &str| rest.strip_prefix(opening)?.strip_prefix(name)?.strip_prefix(closing);
    (after("", "}").map(|after| (value.into(), after)))
        .or_else(|| Some((serde_json::Value::from(value).to_string(), after("", ":json}")?)))
        .or_else(|| Some((format!("{{{name}}}"), after("{", "}}")?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_tokens_are_filled_once_and_other_braces_stay() {
        let values = [("A", "{B}"), ("B", "say \"b\"")];
        for (template, filled) in [
            ("{A}{B}", "{B}say \"b\""),
            (r#"{"a":"{A}"}"#, r#"{"a":"{B}"}"#),
            (r#"{"x":{"b":{B:json}}}"#, r#"{"x":{"b":"say \"b\""}}"#),
            ("{{A}} {{C}} {C} { {A", "{A} {{C}} {C} { {A"),
        ] {
            assert_eq!(fill(template, &values), filled);
        }
    }
}
