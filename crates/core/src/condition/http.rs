//! `http`: a URL answers as wanted.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use url::Url;

use super::{Flag, Setting, Spec, Usage};
use crate::decode::Object;
use crate::error::ensure;
use crate::policy::{self, Need};
use crate::{Error, Result, Span, is_default, redact};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Http {
    pub url: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: Statuses,
    /// JSON pointers, and the value that each must have.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub json: Object,
    /// Header names, and for each the variable that holds its value. Words before the variable are sent as written.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers_env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_file: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub insecure: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub follow: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe_timeout: Option<Span>,
}

/// A header whose value is `prefix` and then the value of `variable`.
pub struct Header<'a> {
    pub name: &'a str,
    pub prefix: &'a str,
    pub variable: &'a str,
}

impl Http {
    pub const USAGE: Usage = Usage {
        flags: &[Flag { name: "http", value_name: "URL", field: "url", help: "A URL answers 200" }],
        tool_fields: "url,status,json",
    };

    pub const DEFAULT_PROBE_TIMEOUT: Span = Span::seconds(10);

    pub fn parsed_url(&self) -> Result<Url> {
        let text = self.url.trim();
        let parsed = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
        let url = parsed.map_err(|cause| Error::at("url", format_args!("is not a URL: {cause}")))?;
        ensure(matches!(url.scheme(), "http" | "https"), "url", "must start with http:// or https://")?;
        ensure(url.port() != Some(0), "url", "has port 0, on which nothing can listen")?;
        Ok(url)
    }

    pub fn headers(&self) -> impl Iterator<Item = Header<'_>> {
        self.headers_env.iter().map(|(name, value)| {
            let (prefix, variable) = value.split_at(value.rfind(' ').map_or(0, |space| space + 1));
            Header { name, prefix, variable: variable.trim_start_matches('$') }
        })
    }

    /// The first pointer whose value in `body` is not the wanted one.
    pub fn json_mismatch(&self, body: &Value) -> Option<&str> {
        let same = |found: &Value, wanted: &Value| match (found.as_f64(), wanted.as_f64()) {
            (Some(found_number), Some(wanted_number)) if found.is_f64() || wanted.is_f64() => {
                found_number == wanted_number
            }
            _ => found == wanted,
        };
        let mut checks = self.json.iter();
        let differing =
            checks.find(|(pointer, wanted)| !body.pointer(pointer).is_some_and(|found| same(found, wanted)));
        differing.map(|(pointer, _)| pointer.as_str())
    }
}

/// The parts of `url` that look like credentials.
pub fn url_secrets(url: &Url) -> Vec<String> {
    const TELLING_NAMES: [&str; 10] =
        ["token", "key", "secret", "pass", "pwd", "auth", "sig", "cred", "session", "code"];
    let is_secret = |name: &str, value: &str| {
        value.len() >= 16 || TELLING_NAMES.iter().any(|word| name.to_ascii_lowercase().contains(word))
    };
    let in_query = url.query_pairs().filter_map(|(name, value)| match value.is_empty() {
        true => is_secret("", &name).then(|| name.into_owned()),
        false => is_secret(&name, &value).then(|| value.into_owned()),
    });
    let login = url.password().unwrap_or(url.username());
    in_query.chain((!login.is_empty()).then(|| login.to_owned())).collect()
}

/// What the gate must allow before `url` is asked.
pub fn url_need(url: &Url) -> Option<Need> {
    policy::host_need(url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}

impl Spec for Http {
    fn check(&mut self, setting: &Setting<'_>) -> Result<()> {
        self.url = self.parsed_url()?.into();
        // A name with one of these marks is probably a path in some other notation, which would never match.
        let is_field = |key: &str| !key.is_empty() && !key.contains(['/', '.', '[', '$', '~']);
        for field in self.json.keys().filter(|key| is_field(key)).cloned().collect::<Vec<_>>() {
            let pointer = format!("/{field}");
            ensure(!self.json.contains_key(&pointer), "json", format_args!("has both {field} and {pointer}"))?;
            let value = self.json.shift_remove(&field).unwrap_or_default();
            self.json.insert(pointer, value);
        }
        let is_pointer = |pointer: &String| pointer.is_empty() || pointer.starts_with('/');
        ensure(self.json.keys().all(is_pointer), "json", "maps JSON pointers to values, as in {\"/ready\": true}")?;
        let is_variable = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        ensure(
            self.headers().all(|header| is_variable(header.variable)),
            "headers_env",
            "maps headers to variable names, as in {\"Authorization\": \"Bearer API_TOKEN\"}",
        )?;
        self.ca_file = self.ca_file.as_ref().map(|path| setting.scope.absolute("ca_file", path)).transpose()?;
        Ok(())
    }

    fn name(&self) -> (&'static str, Value) {
        ("url", self.parsed_url().map(|url| redact::url(&url)).unwrap_or_default().into())
    }

    fn takes_patterns(&self) -> bool {
        true
    }

    fn needs(&self) -> Vec<Need> {
        let host = self.parsed_url().ok().and_then(|url| url_need(&url));
        let variables = self.headers().map(|header| Need::Env(header.variable.into()));
        host.into_iter().chain(variables).chain(self.ca_file.clone().map(Need::Path)).collect()
    }

    fn holds_secret(&self) -> bool {
        self.parsed_url().is_ok_and(|url| !url_secrets(&url).is_empty())
    }
}

/// The status codes that count: `204`, `"2xx"`, `"200-399"`, or a list of those.
#[derive(Clone, Debug, PartialEq)]
pub struct Statuses(Vec<RangeInclusive<u16>>);

impl Statuses {
    pub fn contains(&self, code: u16) -> bool {
        self.0.iter().any(|range| range.contains(&code))
    }

    fn parse(text: &str) -> Option<Self> {
        let range = |part: &str| {
            let part = part.trim_matches(['[', ']', '"', ' ']).to_ascii_lowercase();
            let (first, last) = part.split_once('-').unwrap_or((&part, &part));
            let first: u16 = first.trim().replace("xx", "00").parse().ok()?;
            let last: u16 = last.trim().replace("xx", "99").parse().ok()?;
            (100 <= first && first <= last && last <= 599).then_some(first..=last)
        };
        text.split(',').map(range).collect::<Option<_>>().map(Self)
    }
}

impl Default for Statuses {
    fn default() -> Self {
        Self(vec![200..=200])
    }
}

impl Serialize for Statuses {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let parts: Vec<_> = self.0.iter().map(|range| format!("{}-{}", range.start(), range.end())).collect();
        serializer.serialize_str(&parts.join(","))
    }
}

impl<'de> Deserialize<'de> for Statuses {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        Self::parse(&value.as_str().map_or_else(|| value.to_string(), Into::into)).ok_or_else(|| {
            D::Error::custom("must be a code from 100 to 599, a range such as 2xx or 200-399, or a list")
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::decode;

    #[test]
    fn statuses_take_codes_ranges_and_lists() {
        for (given, accepted) in [
            (json!(204), vec![204]),
            (json!("2XX"), vec![200, 204]),
            (json!([200, "300-399"]), vec![200, 302]),
            (json!("[204, 404]"), vec![204, 404]),
        ] {
            let statuses: Statuses = decode::from_value(given.clone()).unwrap();
            let found: Vec<_> = [200, 204, 302, 404].into_iter().filter(|code| statuses.contains(*code)).collect();
            assert_eq!(found, accepted, "{given}");
        }
        for bad in [json!(99), json!([]), json!("299-200"), json!("ok"), json!(200.5)] {
            assert!(decode::from_value::<Statuses>(bad.clone()).is_err(), "{bad}");
        }
    }

    #[test]
    fn credentials_are_found_and_never_shown() {
        let url = Url::parse("https://ci:hunter2@example.test:8443/health?deep=1&api_key=abc#x").unwrap();
        assert_eq!(url_secrets(&url), ["abc", "hunter2"]);
        assert_eq!(redact::url(&url), "https://example.test:8443/health?…");
        assert!(url_secrets(&Url::parse("http://localhost/?deep=1").unwrap()).is_empty());
    }
}
