//! Reads JSON as models and hosts really send it: values inside strings, nulls for defaults, unpaired surrogates. A
//! misspelt field is still refused, and an error carries the field's path.

use std::borrow::Cow;
use std::fmt::Display;

use serde::de::value::StringDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Unexpected, Visitor};
use serde_json::{Map, Value};

use crate::error::Context;
use crate::{Error, ErrorKind, Result, text, unique_keys};

pub type Object = Map<String, Value>;

pub fn from_value<T: DeserializeOwned>(value: Value) -> Result<T> {
    T::deserialize(Lenient(value))
}

/// Parses a JSON document. `what` names it in the error.
pub fn parse(what: &str, bytes: &[u8]) -> Result<Value> {
    serde_json::from_str(&mend_surrogates(&text::decode(bytes))).context(|| format!("{what} is not valid JSON"))
}

/// As [`parse`], for what a caller asks of us. No key may be given twice.
pub fn parse_request(what: &str, bytes: &[u8]) -> Result<Value> {
    unique_keys::check(&mend_surrogates(&text::decode(bytes)))?;
    parse(what, bytes)
}

/// The fields of an object, or of the object that a string holds, without the null ones.
pub fn object(value: Value) -> Result<Object> {
    match unquoted(value)? {
        Value::Object(mut fields) => {
            fields.retain(|_, value| !value.is_null());
            Ok(fields)
        }
        _ => Err(Error::new("must be a JSON object")),
    }
}

/// Removes the field `name` and reads it.
pub fn take<T: DeserializeOwned>(fields: &mut Object, name: &str) -> Result<Option<T>> {
    let value = fields.shift_remove(name).unwrap_or_default();
    from_value(value).map_err(|error| error.within(name))
}

/// Replaces each `\uD83D` that lacks its other half, which JavaScript leaves when it cuts a string.
pub fn mend_surrogates(json: &str) -> Cow<'_, str> {
    let unit_at = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut mended = Cow::Borrowed(json);
    let mut next_escape = 0;
    for at in memchr::memchr_iter(b'\\', json.as_bytes()) {
        if at < next_escape {
            continue;
        }
        next_escape = at + 2;
        match unit_at(at) {
            Some(0xD800..=0xDBFF) if matches!(unit_at(at + 6), Some(0xDC00..=0xDFFF)) => next_escape = at + 12,
            Some(0xD800..=0xDFFF) => mended.to_mut().replace_range(at + 2..at + 6, "FFFD"),
            _ => {}
        }
    }
    mended
}

fn unquoted(value: Value) -> Result<Value> {
    let Value::String(text) = &value else { return Ok(value) };
    let json = mend_surrogates(text);
    unique_keys::check(&json)?;
    Ok(serde_json::from_str(&json).unwrap_or(value))
}

/// The message for an unknown field: the one that was probably meant, and all that exist.
pub(crate) fn not_a_field(likely: Option<&str>, known: &[&str]) -> String {
    let known = known.join(", ");
    match likely {
        Some(likely) => format!("is not a field here: did you mean {likely}? The fields are {known}"),
        None => format!("is not a field here: use one of {known}"),
    }
}

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }

    // The value is not echoed: it may be a secret in the wrong field.
    fn invalid_type(_: Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        let expected = expected.to_string();
        let plain = match expected.as_str() {
            "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number that is in range and not negative",
            "i32" | "i64" => "a whole number",
            "f64" => "a number",
            "a sequence" => "a list",
            "path string" => "a path",
            other if other.starts_with("struct") || other == "a map" => "a JSON object",
            other => other,
        };
        Self::new(format_args!("must be {plain}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(variant: &str, known: &'static [&'static str]) -> Self {
        Self::new(format_args!("{:?} is not known: {}", text::head(variant, 40), text::suggest(variant, known)))
    }

    fn unknown_field(field: &str, known: &'static [&'static str]) -> Self {
        Self::at(&text::head(field, 40), not_a_field(text::likely(field, known), known))
            .of_kind(ErrorKind::UnknownField(known))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::at(field, "is required")
    }
}

struct Lenient(Value);

macro_rules! unquoting {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            Self(unquoted(self.0)?).deserialize_any(visitor)
        }
    )*};
}

macro_rules! whole {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            let value = unquoted(self.0)?;
            match value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0) {
                Some(number) => visitor.visit_i64(number as i64),
                None => Self(value).deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Lenient {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(value),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(negative)) => visitor.visit_i64(negative),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => visitor.visit_string(text),
            Value::Array(items) => visitor.visit_seq(Items(items.into_iter().enumerate())),
            Value::Object(fields) => visitor.visit_map(Fields { rest: fields.into_iter(), current: None }),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            Value::Number(number) if !number.is_f64() => visitor.visit_string(number.to_string()),
            _ => self.deserialize_any(visitor),
        }
    }

    /// A lone item is a list of one.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let is_list = self.0.as_str().is_some_and(|text| text.trim_start().starts_with('['));
        match if is_list { unquoted(self.0)? } else { self.0 } {
            list @ Value::Array(_) => Self(list),
            Value::String(_) if is_list => return Err(Error::new("looks like a list but is not valid JSON")),
            item => Self(Value::Array(vec![item])),
        }
        .deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        Self(Value::Object(object(self.0)?)).deserialize_any(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, known: &[&str], visitor: V) -> Result<V::Value> {
        match self.0 {
            Value::String(name) => visitor.visit_enum(StringDeserializer::new(name.to_lowercase())),
            _ => Err(Error::new(format_args!("must be one of {}", known.join(", ")))),
        }
    }

    unquoting!(deserialize_bool deserialize_f32 deserialize_f64 deserialize_map);
    whole!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_i32 deserialize_i64);
    serde::forward_to_deserialize_any! {
        i8 i16 char str bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items(std::iter::Enumerate<std::vec::IntoIter<Value>>);

impl<'de> de::SeqAccess<'de> for Items {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        let Some((index, item)) = self.0.next() else { return Ok(None) };
        seed.deserialize(Lenient(item)).map(Some).map_err(|error| error.within(&format!("[{index}]")))
    }
}

struct Fields {
    rest: serde_json::map::IntoIter,
    current: Option<(String, Value)>,
}

impl<'de> de::MapAccess<'de> for Fields {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.current = self.rest.next();
        self.current.as_ref().map(|(name, _)| seed.deserialize(de::value::StrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        let (name, value) = self.current.take().unwrap_or_default();
        seed.deserialize(Lenient(value)).map_err(|error| error.within(&name))
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Debug, Default, Deserialize, PartialEq)]
    #[serde(default, deny_unknown_fields)]
    struct Sample {
        count: u32,
        names: Vec<String>,
        note: String,
        inner: Vec<Sample>,
    }

    #[test]
    fn values_inside_strings_read_like_typed_ones() {
        let typed = json!({"count": 2, "names": ["a"], "note": "{}", "inner": [{"count": 1}]});
        let quoted = json!({"count": "2", "names": "a", "note": "{}", "inner": r#"[{"count": 1.0, "note": null}]"#});
        let expected: Sample = from_value(typed).unwrap();
        assert_eq!(expected.note, "{}");
        assert_eq!(from_value::<Sample>(quoted.to_string().into()).unwrap(), expected);
    }

    #[test]
    fn errors_name_the_path_and_the_fix() {
        let error = |value| from_value::<Sample>(value).unwrap_err().to_string();
        assert_eq!(
            error(json!({"inner": [{}, {"cuont": 1}]})),
            "inner[1].cuont: is not a field here: did you mean count? The fields are count, names, note, inner"
        );
        assert_eq!(error(json!({"count": -1})), "count: must be a whole number that is in range and not negative");
        assert_eq!(error(json!({"names": "[\"a\""})), "names: looks like a list but is not valid JSON");
    }

    #[test]
    fn only_lone_surrogates_are_mended() {
        let parsed = parse("it", br#"["\ud83d", "\ud83d\ude00", "\\ud83d", "\ude00\ud83d"]"#).unwrap();
        assert_eq!(parsed, json!(["\u{fffd}", "😀", "\\ud83d", "\u{fffd}\u{fffd}"]));
    }
}
