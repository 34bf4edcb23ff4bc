//! Parses as much as possible of a hook's payload, which may be cut off, or carry a tool's whole input and output.

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::decode::{Object, mend_surrogates};
use crate::text;

/// A parsed value takes up to 50 times the bytes that it was written in, so only this many are kept.
const VALUES_KEPT: usize = 1 << 19;
/// The field that is added when some values were not kept.
pub const ABRIDGED: &str = "waitfold_abridged";

/// The fields of a JSON object, up to the first that is broken or cut off. A huge list or object in it loses its end,
/// and [`ABRIDGED`] is then set.
pub fn fields(bytes: &[u8]) -> Object {
    let mut kept = Kept { value: Value::Null, room: VALUES_KEPT, is_abridged: false };
    let _ = serde_json::Deserializer::from_str(&mend_surrogates(&text::decode(bytes))).deserialize_map(&mut kept);
    let Value::Object(mut fields) = kept.value else { return Object::new() };
    fields.extend(kept.is_abridged.then(|| (ABRIDGED.into(), true.into())));
    fields
}

/// A value, with up to `room` others inside it.
struct Kept {
    value: Value,
    room: usize,
    is_abridged: bool,
}

impl Kept {
    /// Reads one nested value with most of the remaining budget, so that a huge value leaves some for those after it.
    fn part<T, E>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<(T, Value), E> {
        let share = self.room * 3 / 4;
        let mut part = Self { value: Value::Null, room: share, is_abridged: false };
        let read = read(&mut part)?;
        self.room -= 1 + share - part.room;
        self.is_abridged |= part.is_abridged;
        Ok((read, part.value))
    }
}

impl<'de> DeserializeSeed<'de> for &mut Kept {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<(), E> {
            self.value = value.into();
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for &mut Kept {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<(), A::Error> {
        let mut items = Vec::new();
        while self.room > 0 {
            let (Some(()), item) = self.part(|item| source.next_element_seed(item))? else { break };
            items.push(item);
        }
        self.value = items.into();
        self.is_abridged |= source.next_element::<IgnoredAny>()?.is_some();
        IgnoredAny.visit_seq(source).map(drop)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<(), A::Error> {
        self.value = Object::new().into();
        while self.room > 0 {
            let Some(name) = source.next_key::<String>()? else { break };
            self.value[name] = self.part(|value| source.next_value_seed(value))?.1;
        }
        self.is_abridged |= source.next_entry::<IgnoredAny, IgnoredAny>()?.is_some();
        IgnoredAny.visit_map(source).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_ordinary_payload_is_whole_and_a_cut_one_keeps_its_start() {
        let payload = json!({"id": "a", "tool": {"list": [1, -2, 0.5, null, true, [], {}, ["x"]]}, "text": "é\n"});
        let text = payload.to_string();
        assert_eq!(Value::from(fields(text.as_bytes())), payload);
        assert_eq!(Value::from(fields(&text.as_bytes()[..30])), json!({"id": "a"}));
        assert!(fields(b"[1]").is_empty());
    }

    #[test]
    fn a_huge_list_is_cut_and_what_follows_it_is_kept() {
        let text = format!(r#"{{"tool": {{"list": [{}0], "task": "t"}}, "id": "a"}}"#, "0,".repeat(VALUES_KEPT));
        let kept = Value::from(fields(text.as_bytes()));
        assert_eq!((&kept["tool"]["task"], &kept["id"]), (&json!("t"), &json!("a")));
        assert!(kept["tool"]["list"].as_array().unwrap().len() < VALUES_KEPT);
        assert_eq!(kept[ABRIDGED], true);
    }
}
