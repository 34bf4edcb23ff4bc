//! JSON with comments, edited by splicing the text, so that taking a member out undoes putting it in.

use std::ops::Range;

use jsonc_parser::ast::Value as Node;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Value, json};
use waitfold_core::{Result, decode};

use super::error_at;
use super::steps::{Action, Key, Step};

const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

fn tree(text: &str) -> Result<Option<Node<'_>>> {
    let parsed = parse_to_ast(text, &CollectOptions::default(), &SYNTAX);
    parsed.map(|parsed| parsed.value).map_err(|cause| error_at(text.as_bytes(), cause.range().start, cause.kind()))
}

pub fn parse(text: &str) -> Result<Value> {
    match tree(&decode::mend_surrogates(text))? {
        None => Ok(json!({})),
        Some(root @ Node::Object(_)) => Ok(root.into()),
        Some(other) => Err(error_at(text.as_bytes(), other.start(), "expected an object")),
    }
}

pub fn apply(text: &str, step: &Step<'_>) -> Option<String> {
    // Repairing surrogates keeps every byte offset, so the tree's ranges also fit the original text.
    let mended = decode::mend_surrogates(text);
    let Some(root) = tree(&mended).ok()? else { return apply(&format!("{text}{{}}\n"), step) };
    let node = step.container.iter().try_fold(&root, |node, key| Some(member(node, *key)?.1))?;
    let unit = Container::of(text, &root).member_indent().filter(|unit| !unit.is_empty()).unwrap_or("  ");
    let container = Container::of(text, node);
    match step.action {
        Action::Add(value) => container.add(step.key, value, unit),
        Action::Replace(value) => {
            let old = member(node, step.key)?.1;
            Some(splice(text, [(old.start()..old.end(), &*value.to_string())]))
        }
        Action::Remove => container.remove(member(node, step.key)?.0),
    }
}

/// A member's position and value. Of two members with the same name, hosts read the last.
fn member<'n, 't>(node: &'n Node<'t>, key: Key<'_>) -> Option<(usize, &'n Node<'t>)> {
    match key {
        Key::Index(index) => Some((index, node.as_array()?.elements.get(index)?)),
        Key::Name(name) => {
            let mut members = node.as_object()?.properties.iter().enumerate();
            members.rfind(|(_, member)| member.name.as_str() == name).map(|(index, member)| (index, &member.value))
        }
    }
}

struct Container<'t> {
    text: &'t str,
    /// Between the brackets.
    inside: Range<usize>,
    members: Vec<Range<usize>>,
}

impl<'t> Container<'t> {
    fn of(text: &'t str, node: &Node<'_>) -> Self {
        let members = match node {
            Node::Object(object) => object.properties.iter().map(|member| member.start()..member.end()).collect(),
            Node::Array(array) => array.elements.iter().map(|member| member.start()..member.end()).collect(),
            _ => Vec::new(),
        };
        Self { text, inside: node.start() + 1..node.end() - 1, members }
    }

    /// `None` unless the members start on a line below the bracket.
    fn member_indent(&self) -> Option<&'t str> {
        let first = self.members.first()?.start;
        self.text[self.inside.start..first].contains('\n').then(|| self.indent_at(first))
    }

    fn indent_at(&self, offset: usize) -> &'t str {
        let line = &self.text[self.text[..offset].rfind('\n').map_or(0, |end| end + 1)..offset];
        &line[..line.len() - line.trim_start().len()]
    }

    fn comma_after(&self, member: &Range<usize>) -> Option<usize> {
        let mut rest = self.text[member.end..].trim_start();
        while let Some(comment) = rest.strip_prefix('/') {
            let end = if comment.starts_with('*') { "*/" } else { "\n" };
            rest = comment.get(1..)?.split_once(end)?.1.trim_start();
        }
        rest.starts_with(',').then_some(self.text.len() - rest.len())
    }

    fn add(&self, key: Key<'_>, value: &Value, unit: &str) -> Option<String> {
        let name = if let Key::Name(name) = key { format!("{}: ", json!(name)) } else { String::new() };
        let below =
            |indent: &str| Some(format!("\n{name}{}", pretty(value, unit)?).replace('\n', &format!("\n{indent}")));
        let end = self.text[..self.inside.end].trim_end().len();
        Some(match (self.members.last(), self.member_indent()) {
            (None, _) => {
                let outer = self.indent_at(self.inside.start);
                let added = format!("{}\n{outer}", below(&format!("{outer}{unit}"))?);
                splice(self.text, [(end..self.inside.end, &*added)])
            }
            (Some(last), None) => splice(self.text, [(last.end..last.end, &*format!(", {name}{value}"))]),
            (Some(last), Some(indent)) if self.comma_after(last).is_some() => {
                splice(self.text, [(end..end, &*format!("{},", below(indent)?))])
            }
            (Some(last), Some(indent)) => splice(self.text, [(last.end..last.end, ","), (end..end, &*below(indent)?)]),
        })
    }

    fn remove(&self, index: usize) -> Option<String> {
        let member = self.members.get(index)?;
        let own_comma = self.comma_after(member);
        let comma = own_comma.or_else(|| self.comma_after(self.members.get(index.checked_sub(1)?)?));
        let space = self.text[..member.start].trim_end().len();
        // The line break before the member may be what ends a comment.
        let ends_its_line = self.text[member.end..].trim_start_matches([',', ' ', '\t']).starts_with('\n');
        let keeps_space = self.text[space..member.start].contains('\n') && !ends_its_line;
        let start = if keeps_space { member.start } else { space };
        let is_alone = space == self.inside.start && self.text[member.end..self.inside.end].trim().is_empty();
        let mut cuts = vec![if is_alone { self.inside.clone() } else { start..member.end }];
        cuts.extend(comma.map(|comma| comma..comma + 1));
        cuts.sort_by_key(|cut| cut.start);
        Some(splice(self.text, cuts.into_iter().map(|cut| (cut, ""))))
    }
}

fn pretty(value: &Value, unit: &str) -> Option<String> {
    let mut serializer = Serializer::with_formatter(Vec::new(), PrettyFormatter::with_indent(unit.as_bytes()));
    value.serialize(&mut serializer).ok()?;
    String::from_utf8(serializer.into_inner()).ok()
}

/// The ranges are in order, and do not overlap.
pub fn splice<'a>(text: &str, edits: impl IntoIterator<Item = (Range<usize>, &'a str)>) -> String {
    let mut spliced = String::new();
    let mut copied = 0;
    for (range, new) in edits {
        spliced.extend([&text[copied..range.start], new]);
        copied = range.end;
    }
    spliced + &text[copied..]
}
