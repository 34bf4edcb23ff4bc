//! The small edits that turn one value into another.

use serde_json::Value;

#[derive(Clone, Copy, Debug)]
pub enum Key<'a> {
    Name(&'a str),
    Index(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    /// Goes after the container's last member.
    Add(&'a Value),
    Replace(&'a Value),
    Remove,
}

/// An edit of the member `key` in the object or list at `container`.
#[derive(Debug)]
pub struct Step<'a> {
    pub container: Vec<Key<'a>>,
    pub key: Key<'a>,
    pub action: Action<'a>,
}

/// Each step's indices count on the steps before it having been made.
pub fn between<'a>(old: &'a Value, new: &'a Value) -> Vec<Step<'a>> {
    let mut steps = Vec::new();
    compare(&[], old, new, &mut steps);
    steps
}

fn compare<'a>(path: &[Key<'a>], old: &'a Value, new: &'a Value, steps: &mut Vec<Step<'a>>) {
    let step = |key, action| Step { container: path.into(), key, action };
    let inside = |key| [path, &[key]].concat();
    match (old, new) {
        _ if old == new => {}
        (Value::Object(old), Value::Object(new)) => {
            for (name, value) in new {
                match old.get(name) {
                    Some(old) => compare(&inside(Key::Name(name)), old, value, steps),
                    None => steps.push(step(Key::Name(name), Action::Add(value))),
                }
            }
            let gone = old.keys().filter(|name| !new.contains_key(*name));
            steps.extend(gone.map(|name| step(Key::Name(name), Action::Remove)));
        }
        (Value::Array(old), Value::Array(new)) => {
            let mut rest = &old[..];
            for (index, value) in new.iter().enumerate() {
                let key = Key::Index(index);
                let skipped = rest.iter().position(|old| old == value).unwrap_or(0);
                steps.extend((0..skipped).map(|_| step(key, Action::Remove)));
                rest = &rest[skipped..];
                match rest.split_off_first() {
                    Some(old) => compare(&inside(key), old, value, steps),
                    None => steps.push(step(key, Action::Add(value))),
                }
            }
            steps.extend(rest.iter().map(|_| step(Key::Index(new.len()), Action::Remove)));
        }
        _ => steps.extend(path.split_last().map(|(key, container)| Step {
            container: container.into(),
            key: *key,
            action: Action::Replace(new),
        })),
    }
}
