//! TOML. Only the syntax of version 1.0 is written, which every host reads.

use serde_json::Value;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table};
use waitfold_core::Result;

use super::steps::{Action, Key, Step};
use super::{error_at, lines};

/// Objects deeper than `[mcp_servers.name]` are written inline.
const DEEPEST_HEADER: usize = 2;

pub fn parse(text: &str) -> Result<Value> {
    let parsed = toml_edit::de::from_str(text);
    parsed.map_err(|cause| error_at(text.as_bytes(), cause.span().map_or(0, |span| span.start), cause.message()))
}

pub fn apply(text: &str, step: &Step<'_>) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    let reprinted = document.to_string();
    let container = step.container.iter().try_fold(document.as_item_mut(), |item, key| member(item, *key))?;
    match (step.action, step.key) {
        (Action::Add(value), _)
            if value.is_object() && container.is_table() && step.container.len() < DEEPEST_HEADER =>
        {
            return append_table(text, step, value);
        }
        (Action::Add(value), Key::Name(name)) => {
            container.as_table_like_mut()?.insert(name, Item::Value(inline(value)?));
        }
        (Action::Add(value), Key::Index(_)) => push(container.as_array_mut()?, inline(value)?),
        (Action::Replace(value), key) => {
            let old = member(container, key)?.as_value_mut()?;
            let decor = old.decor().clone();
            *old = inline(value)?;
            *old.decor_mut() = decor;
        }
        (Action::Remove, Key::Name(name)) => {
            container.as_table_like_mut()?.remove(name);
            // An implicit table, which has no header of its own, would vanish with its last member.
            if let Some(table) = container.as_table_mut().filter(|table| table.is_empty()) {
                table.set_implicit(false);
                table.set_dotted(false);
            }
        }
        (Action::Remove, Key::Index(index)) => remove(container.as_array_mut()?, index)?,
    }
    // `toml_edit` moves dotted keys together, so the original order of lines has to be restored.
    let edited = document.to_string();
    Some(lines::in_order_of(text, &reprinted, &edited).unwrap_or(edited))
}

fn member<'a>(item: &'a mut Item, key: Key<'_>) -> Option<&'a mut Item> {
    match key {
        Key::Name(name) => item.get_mut(name),
        Key::Index(index) => item.get_mut(index),
    }
}

/// Appends a new table at the very end, where it cannot separate a key from its table or its comment.
fn append_table(text: &str, step: &Step<'_>, value: &Value) -> Option<String> {
    let mut nested = value.clone();
    for key in step.container.iter().chain([&step.key]).rev() {
        let Key::Name(name) = key else { return None };
        nested = Value::from_iter([(*name, nested)]);
    }
    let gap = if text.is_empty() { "" } else { "\n" };
    Some(format!("{text}{gap}{}", DocumentMut::from(table(&nested, 0)?)))
}

fn table(object: &Value, depth: usize) -> Option<Table> {
    let mut built = Table::new();
    for (name, value) in object.as_object()? {
        let has_header = value.is_object() && depth < DEEPEST_HEADER;
        built
            .insert(name, if has_header { Item::Table(table(value, depth + 1)?) } else { Item::Value(inline(value)?) });
        built.set_implicit(true);
    }
    Some(built)
}

fn inline(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64()?.into(),
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(inline).collect::<Option<Array>>()?.into(),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| Some((name, inline(value)?))).collect::<Option<InlineTable>>()?.into()
        }
    })
}

fn prefix(value: &toml_edit::Value) -> &str {
    value.decor().prefix().and_then(|raw| raw.as_str()).unwrap_or_default()
}

/// A comment at the end of an item's line is stored with whatever follows it, and has to stay on that line.
fn push(list: &mut Array, mut value: toml_edit::Value) {
    let Some(last) = list.iter_mut().last() else { return list.push(value) };
    let lead = prefix(last).rfind('\n').map_or(" ", |start| &prefix(last)[start..]).to_owned();
    let suffix = last.decor().suffix().and_then(|raw| raw.as_str()).unwrap_or_default().to_owned();
    last.decor_mut().set_suffix("");
    let tail = suffix + list.trailing().as_str().unwrap_or_default();
    let (comments, closing) = tail.split_at(tail.rfind('\n').filter(|_| lead != " ").unwrap_or(0));
    value.decor_mut().set_prefix(format!("{comments}{lead}"));
    list.set_trailing(closing);
    list.push_formatted(value);
}

fn remove(list: &mut Array, index: usize) -> Option<()> {
    list.get(index)?;
    let gone = list.remove(index);
    let comments = &prefix(&gone)[..prefix(&gone).rfind('\n').unwrap_or(0)];
    let suffix = gone.decor().suffix().and_then(|raw| raw.as_str()).unwrap_or_default();
    let joined = |rest: &str| {
        let rest = format!("{suffix}{rest}");
        let gap = if comments.is_empty() || rest.starts_with('\n') { "" } else { "\n" };
        format!("{comments}{gap}{rest}")
    };
    match list.get_mut(index) {
        Some(next) => {
            let lead = joined(prefix(next));
            next.decor_mut().set_prefix(if index == 0 && lead == " " { "" } else { &lead });
        }
        None => list.set_trailing(joined(list.trailing().as_str().unwrap_or_default())),
    }
    Some(())
}
