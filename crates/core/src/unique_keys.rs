//! Finds a key that one JSON object has twice. Parsers keep the last value, and so drop the first without a word.

use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::{Error, Result, text};

/// Text that is not JSON passes: reporting that is left to the parser.
pub fn check(json: &str) -> Result<()> {
    match serde_json::from_str(json) {
        Ok(Repeat(Some(error))) => Err(error),
        _ => Ok(()),
    }
}

/// The first repeated key in a value, with its path.
struct Repeat(Option<Error>);

impl<'de> Deserialize<'de> for Repeat {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(None))
    }
}

macro_rules! scalars {
    ($($method:ident($type:ty))*) => {$(
        fn $method<E>(self, _: $type) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Repeat {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    scalars!(visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str));

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        let mut index = 0;
        while let Some(Self(inner)) = items.next_element()? {
            self.0 = self.0.or_else(|| Some(inner?.within(&format!("[{index}]"))));
            index += 1;
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some((key, Self(inner))) = fields.next_entry::<String, Self>()? {
            let fault = if seen.contains(&key) { Some(Error::new("is given twice: give it once")) } else { inner };
            self.0 = self.0.or_else(|| Some(fault?.within(&text::head(&key, 40))));
            seen.insert(key);
        }
        Ok(self)
    }
}
