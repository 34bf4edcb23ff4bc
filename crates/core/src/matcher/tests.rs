use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

fn text(text: &str) -> Patterns {
    Patterns { text: Some(text.into()), ..Patterns::default() }
}

fn regex(regex: &str) -> Patterns {
    Patterns { regex: Some(regex.into()), ..Patterns::default() }
}

fn scanned(patterns: &Patterns, stream: &[u8], piece: usize) -> Scan {
    let mut scan = Scan::new(patterns.compile().unwrap());
    stream.chunks(piece).for_each(|bytes| scan.feed(bytes));
    scan
}

fn line(patterns: &Patterns, stream: &[u8]) -> Option<String> {
    scanned(patterns, stream, 65_536).findings(true).decisive().map(|hit| hit.line.clone())
}

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

#[test]
fn finds_the_visible_line() {
    for (patterns, stream, expected) in [
        (text("ready in"), &b"a\n\x1b[32m\x1b[1mready\x1b[0m in 3 ms\r\nb"[..], Some("ready in 3 ms")),
        (text("see docs"), b"see \x1b]8;;http://x\x1b\\docs\x1b]8;;\x07\n", Some("see docs")),
        (text("later"), b"\x1b]0;never closed\nlater\n", Some("later")),
        (text("a.b"), b"axb\n", None),
        (text("DONE\n"), b"DONE soon\nall DONE\r\n", Some("all DONE")),
        (regex("^DONE$"), b"\xef\xbb\xbfDONE\r\n", Some("DONE")),
        (regex("^100%$"), b"10%\r100%\r", Some("100%")),
        (regex(r"\ADONE\z"), b"x\nDONE\ny\n", Some("DONE")),
        (regex(r"BUILD\s+OK"), b"BUILD\nOK\n", None),
        (regex(r"BUILD\s+OK"), b"BUILD\nOK\nBUILD  OK\n", Some("BUILD  OK")),
        (text("prêt"), &utf16("x\r\nprêt\r\n"), Some("prêt")),
        (Patterns { fail_text: Some("FAIL".into()), ..text("PASS") }, b"PASS\nFAIL\n", Some("FAIL")),
    ] {
        assert_eq!(line(&patterns, stream).as_deref(), expected, "{patterns:?}");
    }
}

#[test]
fn a_line_that_may_still_grow_proves_only_a_literal() {
    assert!(scanned(&text("DONE"), b"DONE", 9).findings(false).proof.is_some());
    let mut scan = scanned(&regex("^DONE$"), b"DONE", 9);
    assert!(scan.findings(false).proof.is_none() && scan.findings(true).proof.is_some());
    scan.feed(b" with errors\n");
    assert_eq!(scan.findings(true), Findings::default());
}

#[test]
fn the_two_bytes_of_a_line_ending_hold_no_empty_line() {
    for source in ["^$", r"\B"] {
        for piece in 1..9 {
            for stream in [b"a\r\nb\r\x1b[K\n".to_vec(), utf16("a\r\nb\r\n")] {
                assert_eq!(scanned(&regex(source), &stream, piece).findings(true).proof, None, "{source} {piece}");
            }
        }
    }
    let mut resumed = Scan::resume(regex(".*").compile().unwrap(), b"a\r\n", b"a\r", 2);
    resumed.feed(b"\nb\r\n");
    assert_eq!(resumed.findings(true).proof, Some(Hit { line: "b".into(), end: 5 }));
}

#[test]
fn a_resumed_scan_takes_the_rest_of_a_line_for_no_line_of_its_own() {
    for (source, old, new, expected) in [
        ("^ready", "not ", "ready\n", None),
        (r"\bready", "al", "ready\n", None),
        ("ready", "ready 1", "", None),
        (".*", "old", "", None),
        (".*", "old", "\r\nnew\n", Some("new")),
        (r"\A.*", "old", "\r\nnew\n", Some("new")),
        ("ready", "ready? é", " ready\n", Some("ready? é ready")),
        ("^ready", "old\n\x1b[0m", "ready\n", Some("ready")),
        ("^ready", "", "ready\n", Some("ready")),
    ] {
        let encodings: [fn(&str) -> Vec<u8>; 3] = [|text| text.into(), |text| format!("\u{feff}{text}").into(), utf16];
        for encode in encodings {
            let (before, whole) = (encode(old), encode(&format!("{old}{new}")));
            let mut scan = Scan::resume(regex(source).compile().unwrap(), &whole, &before, before.len() as u64);
            scan.feed(&whole[before.len()..]);
            let expected = expected.map(|line| Hit { line: line.into(), end: whole.len() as u64 });
            assert_eq!(scan.findings(true).proof, expected, "{source} {old:?} {new:?}");
        }
    }
}

#[test]
fn reading_a_stream_again_ends_no_line_and_moves_no_hit() {
    for (stream, expected) in [("DONE", None), ("DONE\n", Some(5))] {
        let mut scan = scanned(&regex("^DONE$"), stream.as_bytes(), 9);
        scan.rewind();
        scan.feed(format!("{stream} with errors\n").as_bytes());
        assert_eq!(scan.findings(true).proof.map(|hit| hit.end), expected);
    }
}

#[test]
fn a_huge_line_is_searched_whole_and_its_cuts_are_no_anchors() {
    let stream = ["x".repeat(3_000_000), "Ready".into(), "y".repeat(3_000_000)].concat();
    let quoted = line(&text("Ready"), stream.as_bytes()).unwrap();
    assert!(quoted.contains("xReadyy") && quoted.len() < 400, "{quoted}");
    assert_eq!(line(&regex("^y"), stream.as_bytes()), None);
    assert_eq!(line(&regex("x$"), stream.as_bytes()), None);
}

#[test]
fn bad_patterns_name_their_field() {
    let error = |patterns: Patterns| patterns.compile().unwrap_err().to_string();
    assert_eq!(error(regex("(")), "regex: is not a regular expression: unclosed group");
    assert_eq!(error(Patterns { fail_text: Some(String::new()), ..text("x") }), "fail_text: must not be empty");
    assert_eq!(error(text("a\nb")), "text: must be one line, since lines are matched one at a time");
}

#[test]
fn a_tail_shows_what_a_terminal_would() {
    assert_eq!(last_lines(b"one\n\n1%\r99%\r\n\x1b[31merror\x1b[0m\n", 2, 100), "99%\nerror");
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn neither_pieces_nor_colour_nor_encoding_change_the_finding(
        lines in prop::collection::vec("[abé😀 ]{0,6}", 0..8),
        source in prop::sample::select(vec!["ab", "^a", "b$", "^é😀$", r"a\s+b", "a[^b]b"]),
        ending in prop::sample::select(vec!["\n", "\r\n"]),
        (is_coloured, is_utf16, piece) in (any::<bool>(), any::<bool>(), 1..20_usize),
    ) {
        let paint = |line: &String| line.chars().map(|c| format!("\x1b[1;3m{c}")).collect::<String>();
        let written: Vec<_> = lines.iter().map(|line| if is_coloured { paint(line) } else { line.clone() } + ending).collect();
        let encode = |text: String| if is_utf16 { utf16(&text) } else { text.into_bytes() };
        let found = scanned(&regex(source), &encode(written.concat()), piece).findings(false).proof;

        let oracle = ::regex::Regex::new(source).unwrap();
        let expected = lines.iter().position(|line| oracle.is_match(line)).map(|index| {
            let through_line = written[..=index].concat();
            let through_first_ending = &through_line[..through_line.len() + 1 - ending.len()];
            Hit { line: lines[index].trim().into(), end: encode(through_first_ending.into()).len() as u64 }
        });
        prop_assert_eq!(found, expected);
    }
}

proptest! {
    #![proptest_config(seeded(2048))]

    #[test]
    fn a_text_that_shows_is_never_ruled_out(
        lines in r"(a|b|m|;|\x1b|\x1b\[0m|\x1b\[1;3|\x1b\]ab|\x07|\n|(\x1b\[0m){20}){0,24}",
        text in "[abm;]{1,6}",
    ) {
        let shows = memchr::memmem::find(colour::visible(lines.as_bytes(), &mut Vec::new()), text.as_bytes()).is_some();
        prop_assert!(!(shows && colour::rules_out(lines.as_bytes(), text.as_bytes())));
    }
}

#[test]
fn a_text_is_not_ruled_out_wherever_a_colour_interrupts_it() {
    for text in ["ssh failed", "the quick fox", "aaaaab", "x"] {
        for cut in 0..=text.len() {
            let line = format!("a{}\x1b[0m{}\n", &text[..cut], &text[cut..]);
            assert!(!colour::rules_out(line.as_bytes(), text.as_bytes()), "{line:?}");
        }
    }
}

#[test]
fn a_text_whose_first_letters_are_common_is_ruled_out_of_a_coloured_log() {
    assert!(colour::rules_out(b"\x1b[31mERROR\x1b[0m Read failed\n", b"Ready"));
    assert!(!colour::rules_out(b"\x1b[31mR\x1b[32me\x1b[0mady\n", b"Ready"));
}

/// Small regexes that use every construct which the fast path rewrites or takes texts from.
fn any_regex() -> impl Strategy<Value = String> {
    let atoms = r"a b ab aab bam é ✓ \x20 \n \r . (?s:.) \s \w \W [^a] [ab] (?i:aBé) (?-u:\xff) (?-u:[^a]) ^ $ \A \z
        (?-m:^) (?-R:$) \b \b \B \< \> \b{start-half} \b{end-half} (?-u:\b) (?-u:\B)";
    let atom = prop::sample::select(atoms.split_whitespace().collect::<Vec<_>>()).prop_map(String::from);
    atom.prop_recursive(3, 10, 3, |inner| {
        let repeat = prop::sample::select(vec!["?", "*", "+", "+?", "{2}"]);
        prop_oneof![
            3 => prop::collection::vec(inner.clone(), 2..4).prop_map(|parts| parts.concat()),
            1 => (inner.clone(), inner.clone()).prop_map(|(left, right)| format!("({left}|{right})")),
            1 => (inner, repeat).prop_map(|(part, repeat)| format!("(?:{part}){repeat}")),
        ]
    })
}

fn any_lines() -> impl Strategy<Value = Vec<u8>> {
    prop::string::bytes_regex(r"(a|b|ab|A|m|é|É|✓| |\n|\r|\r\n|(?-u:\xff|\x80)|\x1b\[0m|\x1b){0,24}").unwrap()
}

/// Gives the regex as written one line at a time.
fn find_plainly(regex: &::regex::bytes::Regex, lines: &[u8], from: usize) -> Option<std::ops::Range<usize>> {
    let mut start = 0;
    while start < lines.len() {
        let end = start + lines[start..].iter().take_while(|byte| !b"\r\n".contains(byte)).count();
        if from <= end
            && let Some(found) = regex.find_at(&lines[start..end], from.saturating_sub(start))
        {
            return Some(start + found.start()..start + found.end());
        }
        start = end + if lines[end..].starts_with(b"\r\n") { 2 } else { 1 };
    }
    None
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn the_fast_path_agrees_with_a_plain_reading(
        source in any_regex(),
        logs in prop::collection::vec((any_lines(), any::<prop::sample::Index>()), 12),
    ) {
        // One that is refused must be one that matches nothing.
        let pattern = Pattern::regex(&source, &Arc::default()).ok();
        let plain = ::regex::bytes::RegexBuilder::new(&source).multi_line(true).crlf(true).build().unwrap();
        for (log, from) in logs {
            let shown = colour::visible(&log, &mut Vec::new()).to_vec();
            for from in [0, from.index(shown.len() + 1)] {
                let expected = find_plainly(&plain, &shown, from);
                prop_assert!(!(expected.is_some() && pattern.as_ref().is_some_and(|pattern| pattern.is_ruled_out(&log))));
                prop_assert_eq!(pattern.as_ref().and_then(|pattern| pattern.find(&shown, from)), expected, "{:?} from {}", shown.escape_ascii().to_string(), from);
            }
        }
    }
}

#[test]
fn a_match_is_found_after_any_number_of_false_candidates() {
    for count in 0..40 {
        for near_miss in ["✓ errors\n", "✓ éerror\r\n"] {
            let log = near_miss.repeat(count) + "✓error✓\n";
            assert_eq!(line(&regex(r"\berror\b"), log.as_bytes()).as_deref(), Some("✓error✓"));
        }
    }
}

#[test]
fn a_regex_is_ruled_out_of_a_coloured_log_by_its_texts() {
    let pattern = Pattern::regex(r"\b[A-Z]\w+(Error|Exception)\b", &Arc::default()).unwrap();
    assert!(pattern.is_ruled_out(b"\x1b[31mERROR\x1b[0m Exit\n"));
    assert!(!pattern.is_ruled_out(b"KeyE\x1b[0mrror\n"));
}

#[test]
fn a_full_pool_drops_regexes_and_they_still_match() {
    let capacity = 200_000;
    let mut matchers = Matchers { pool: Arc::new(Pool::with_capacity(capacity)), ..Matchers::default() };
    for number in (0..20).chain(0..20) {
        let matcher = matchers.compile(&regex(&format!(r"^worker-{number}: \d+s$"))).unwrap();
        assert!(matcher.search(format!("worker-{number}: 3s\n").as_bytes()).proof.is_some());
        assert!((1..=capacity).contains(&matchers.pool.memory_usage()));
    }
}

#[test]
fn a_request_takes_many_plain_regexes_and_refuses_many_large_ones() {
    let first_error = |count: usize, source: &dyn Fn(usize) -> String| {
        let mut matchers = Matchers::default();
        (0..count).find_map(|number| matchers.compile(&regex(&source(number))).err()).map(|error| error.to_string())
    };
    assert_eq!(first_error(10_000, &|number| format!(r"^worker-{number}: \w+ \w+ finished in \d+s$")), None);
    assert_eq!(first_error(1000, &|_| r"\w{200}".into()), None, "equal patterns count once");
    assert!(first_error(1000, &|number| format!(r"{number}\w{{200}}")).unwrap().contains("too large in total"));
    assert_eq!(
        first_error(1, &|_| r"(\w{1000}){1000}".into()).unwrap(),
        "regex: the compiled expression is over the limit of 24 MiB"
    );
}
