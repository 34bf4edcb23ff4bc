//! A duration is refused, or is within the limit and reads back as it is written.
#![no_main]

use waitfold_core::{Span, limits};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(span) = text.parse::<Span>() else { return };
    assert!(!span.duration().is_zero() && span <= Span::seconds(limits::WAIT_DAYS * 86_400));
    let again: Span = span.to_string().parse().unwrap();
    assert!(again.duration().abs_diff(span.duration()).as_nanos() < 10, "{span} became {again}");
});
