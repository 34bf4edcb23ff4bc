//! Encodes and decodes stored records. A failure of either is an error, and is never treated as a missing record.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, ErrorKind, Result};

/// A body of version 2 or later starts with this and its version. One of version 1 has no mark.
const VERSION_MARK: &str = "{\"v\":";

/// A type that is stored as JSON, in the log or beside it.
pub trait Record: Serialize + DeserializeOwned {
    /// Raise it with any change that an earlier release would misread, and add a step that upgrades the old form.
    /// Only a struct can have a version above 1.
    const VERSION: u32 = 1;
}

impl Record for () {}
impl Record for bool {}
impl Record for String {}

pub fn version_of(body: &str) -> u32 {
    let digits = body.strip_prefix(VERSION_MARK).and_then(|rest| rest.split([',', '}']).next());
    digits.and_then(|digits| digits.parse().ok()).unwrap_or(1)
}

/// Refuses a record that could not be read back, such as one with a path that is not UTF-8.
pub fn encode<R: Record>(record: &R) -> Result<String> {
    let refusal = |cause| Error::new(format_args!("it cannot be stored: {cause}"));
    let mut body = serde_json::to_string(record).map_err(refusal)?;
    if R::VERSION > 1 {
        body.replace_range(..1, &format!("{VERSION_MARK}{},", R::VERSION));
    }
    serde_json::from_str::<R>(&body).map_err(refusal)?;
    Ok(body)
}

pub fn decode<R: Record>(body: &str) -> Result<R> {
    if version_of(body) > R::VERSION {
        return Err(Error::new("a newer waitfold wrote it: upgrade this one").of_kind(ErrorKind::NewerFormat));
    }
    serde_json::from_str(body).map_err(|cause| {
        // serde's own message may quote the body, which can hold a secret.
        let place = format!("it is damaged at column {}: waitfold prune --damaged removes it", cause.column());
        Error::new(place).of_kind(ErrorKind::Damaged)
    })
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Sample<const VERSION: u32> {
        data: Value,
    }

    impl<const N: u32> Record for Sample<N> {
        const VERSION: u32 = N;
    }

    #[test]
    fn a_newer_or_damaged_body_is_an_error_of_its_own_kind() {
        let body = encode(&Sample::<2> { data: json!(1) }).unwrap();
        assert_eq!(body, r#"{"v":2,"data":1}"#);
        assert_eq!(decode::<Sample<2>>(&body).unwrap().data, 1);
        assert_eq!(decode::<Sample<1>>(&body).unwrap_err().kind, ErrorKind::NewerFormat);
        assert_eq!(decode::<Sample<1>>("").unwrap_err().kind, ErrorKind::Damaged);
    }

    #[test]
    fn what_could_not_be_read_back_is_refused() {
        let data = (0..200).fold(json!(0), |inner, _| json!([inner]));
        assert!(encode(&Sample::<1> { data }).unwrap_err().message.contains("recursion limit"));
    }
}
