//! A YAML list. A tagged value or an alias is read as its text, and so is never rewritten.

use serde_json::{Value, json};
use waitfold_core::{Error, Result};
use yaml_edit::{Document, Sequence, YamlFile, YamlNode};

use super::error_at;
use super::json::splice;
use super::steps::{Action, Key, Step};

fn tree(text: &str) -> Result<(YamlFile, Option<Sequence>)> {
    let parsed = YamlFile::parse(text);
    if let Some(cause) = parsed.positioned_errors().first() {
        return Err(error_at(text.as_bytes(), cause.range.start as usize, &cause.message));
    }
    let file = parsed.tree();
    let list = file.document().and_then(|document| document.as_sequence());
    let is_blank = |line: &str| line.trim() == "---" || line.trim().is_empty() || line.trim().starts_with('#');
    match text.lines().position(|line| !is_blank(line)) {
        Some(line) if list.is_none() || file.documents().count() > 1 => {
            Err(Error::new(format_args!("line {}: expected one list", line + 1)))
        }
        _ => Ok((file, list)),
    }
}

pub fn parse(text: &str) -> Result<Value> {
    Ok(tree(text)?.1.map_or(json!([]), |list| value(&YamlNode::Sequence(list))))
}

fn value(node: &YamlNode) -> Value {
    match node {
        YamlNode::Sequence(list) => list.values().map(|item| value(&item)).collect(),
        YamlNode::Mapping(map) => map.iter().map(|(key, item)| (name(&key), value(&item))).collect(),
        YamlNode::Scalar(scalar) => serde_json::from_str(&scalar.to_string()).unwrap_or(scalar.as_string().into()),
        other => other.to_string().trim().into(),
    }
}

fn name(key: &YamlNode) -> String {
    key.as_scalar().map_or_else(|| key.to_string(), |scalar| scalar.as_string())
}

pub fn apply(text: &str, step: &Step<'_>) -> Option<String> {
    let (file, list) = tree(text).ok()?;
    if let (Action::Add(row), []) = (step.action, &step.container[..]) {
        match &list {
            None => return Some(format!("{text}{}", block(&json!([row])))),
            Some(list) if list.is_empty() => {
                let range = YamlNode::Sequence(list.clone()).byte_range();
                let start = range.start as usize;
                let end = text[..range.end as usize].trim_end().len();
                return Some(splice(text, [(start..end, block(&json!([row])).trim_end())]));
            }
            Some(list) if !list.is_flow_style() && text.lines().any(|line| line.starts_with("- ")) => {
                return Some(format!("{text}{}", block(&json!([row]))));
            }
            Some(_) => {}
        }
    }
    let container = step.container.iter().try_fold(YamlNode::Sequence(list?), |node, key| match *key {
        Key::Name(name) => node.as_mapping()?.get(name),
        Key::Index(index) => node.as_sequence()?.get(index),
    })?;
    match (step.action, step.key) {
        (Action::Add(new) | Action::Replace(new), Key::Name(name)) => {
            container.as_mapping()?.set(name, flow(new)?);
        }
        (Action::Add(new), Key::Index(_)) => container.as_sequence()?.push(flow(new)?),
        (Action::Replace(new), Key::Index(index)) => drop(container.as_sequence()?.set(index, flow(new)?)),
        (Action::Remove, Key::Name(name)) => drop(container.as_mapping()?.remove(name)),
        (Action::Remove, Key::Index(index)) => drop(container.as_sequence()?.remove(index)),
    }
    let edited = file.to_string();
    // With no row left, a file of only comments would be read as null.
    Some(if tree(&edited).ok()?.1.is_none() {
        format!("{}\n[]\n", edited.trim_end()).trim_start().into()
    } else {
        edited
    })
}

/// JSON is YAML that means the same at any indentation.
fn flow(value: &Value) -> Option<YamlNode> {
    format!("[{value}]").parse::<Document>().ok()?.as_sequence()?.first()
}

/// Objects and lists of objects go on lines of their own, and all else is written as JSON.
fn block(value: &Value) -> String {
    let is_block = |value: &Value| value.get(0).unwrap_or(value).as_object().is_some_and(|fields| !fields.is_empty());
    let indented = |value: &Value| block(value).trim_end().replace('\n', "\n  ");
    match value {
        Value::Array(items) if is_block(value) => items.iter().map(|item| format!("- {}\n", indented(item))).collect(),
        Value::Object(fields) if is_block(value) => {
            let line = |(name, value): (&String, &Value)| {
                let is_plain = name.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
                let name = if is_plain { name.clone() } else { json!(name).to_string() };
                format!("{name}:{}{}\n", if is_block(value) { "\n  " } else { " " }, indented(value))
            };
            fields.iter().map(line).collect()
        }
        other => other.to_string(),
    }
}
