use proptest::prelude::*;

use super::{Digest, LONGEST, WINDOW};
use crate::testing::seeded;

fn repeated(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

fn passes(count: usize) -> String {
    repeated(count, |number| format!("test shelf::handles_error_{number} ... ok"))
}

/// Digests `failure` between passing tests. The digest has each of `wanted` in that order, and none of `unwanted`.
#[track_caller]
fn check(failure: &str, wanted: &[&str], unwanted: &[&str]) {
    let digest = Digest::of(format!("{}{failure}\n{}", passes(60), passes(60)).as_bytes());
    let mut rest = digest.as_str();
    for text in wanted {
        rest = rest.split_once(text).unwrap_or_else(|| panic!("{text:?} is missing or out of order in\n{digest}")).1;
    }
    for text in unwanted.iter().chain(&["... ok"]) {
        assert!(!digest.contains(text), "{text:?} is in\n{digest}");
    }
}

#[test]
fn a_short_log_is_given_whole_as_a_terminal_leaves_it() {
    assert_eq!(Digest::of(b""), "");
    assert_eq!(Digest::of(b"\xef\xbb\xbfone ... ok\r\n\n1%\r99%\r\n\x1b[31mboom\x1b[0m\x07"), "one ... ok\n99%\nboom");
}

#[test]
fn a_log_with_no_cause_gives_its_end_with_repeats_folded() {
    let log = repeated(500, |number| format!("copied part {number}")) + "goodbye\n";
    assert_eq!(Digest::of(log.as_bytes()), "copied part 499 [last of 500 like it]\ngoodbye");
}

#[test]
fn warnings_are_dropped_unless_nothing_else_is_wrong() {
    let warnings = repeated(30, |number| format!("a.c:{number}:5: warning: unused variable\n  {number} | int spare;"));
    check(
        &format!("{warnings}b.c:7:2: error: no member 'size'\n{warnings}"),
        &["b.c:7:2: error: no member"],
        &["unused", "spare"],
    );
    let digest = Digest::of(format!("{warnings}{}", passes(60)).as_bytes());
    assert!(digest.contains("a.c:0:5: warning: unused variable"), "{digest}");
}

#[test]
fn a_stack_keeps_its_own_innermost_frame_and_its_root() {
    let python = "Traceback (most recent call last):\n  File \"/app/shop.py\", line 4, in load\n    parse(row)\n  \
                  File \"/env/site-packages/rows.py\", line 9, in parse\n    return int(cell)\nValueError: not a price";
    check(python, &["shop.py\", line 4", "ValueError: not a price"], &["site-packages", "int(cell)"]);
    let frames = repeated(90, |number| format!("\tat org.junit.Step.run(Step.java:{number})"));
    let java = format!(
        "java.lang.IllegalStateException: no start\n{frames}Caused by: java.io.IOException: disk\n\tat shop.Db.open(Db.java:8)"
    );
    check(&java, &["no start", "Caused by: java.io.IOException: disk", "Db.java:8"], &["org.junit"]);
    let nested = "  | Traceback (most recent call last):\n  |   File \"job.py\", line 2, in run\n  | KeyError: 'id'";
    check(nested, &["job.py\", line 2", "KeyError: 'id'"], &[]);
}

#[test]
fn a_failed_test_comes_with_what_it_got_and_its_place() {
    let report = "  ● adds tax\n\n    Expected: 12\n    Received: 10\n\n      at run (node_modules/kit/run.js:1:1)\n      at sum (cart.js:3:9)";
    check(report, &["adds tax", "Expected: 12", "Received: 10", "cart.js:3:9"], &["node_modules"]);
    let verbose = "    a_test.go:5: connected\n--- PASS: TestOpen (0.00s)\n    a_test.go:9: got 1, want 2\n--- FAIL: TestSum (0.00s)";
    check(verbose, &["a_test.go:9: got 1, want 2", "TestSum"], &["connected"]);
    check(
        "Pending:\n  1) later\n     RuntimeError: not yet\nFailures:\n  1) now\n     KeyError: id",
        &["1) now", "KeyError"],
        &["not yet"],
    );
}

#[test]
fn a_place_is_found_above_or_below_its_error() {
    check(
        "src/cart.js\n  1:1  warning  Too long\n  9:4  error  'sum' is not defined",
        &["src/cart.js", "9:4  error"],
        &["Too long"],
    );
    check("Unused name `os`\n --> shop.py:1:8", &["Unused name `os`", "shop.py:1:8"], &[]);
    check(
        "File \"shop.ml\", line 3, characters 1-4:\n3 | foo\nError: Unbound value foo",
        &["shop.ml", "Unbound value"],
        &[],
    );
}

#[test]
fn five_causes_are_given_unlike_ones_first_and_the_rest_are_counted() {
    let many = repeated(200, |number| format!("a.ts({number},1): error TS2322: wrong type"));
    check(
        &format!("{many}z.ts(1,1): error TS2304: no such name"),
        &["a.ts(0,1)", "a.ts(3,1)", "z.ts", "… and 196 more causes"],
        &["a.ts(4,1)"],
    );
    check(&"a.c:1:1: error: no header\n".repeat(30), &["no header [30 times]"], &["more cause"]);
}

#[test]
fn causes_come_before_context_and_cuts_are_marked() {
    let log =
        format!("ERROR the cache is cold\n{}a.c:1:1: error: boom\n{}1 failed, 80 passed\n", passes(40), passes(40));
    assert_eq!(
        Digest::of(log.as_bytes()),
        "…\na.c:1:1: error: boom\n…\nERROR the cache is cold\n…\n1 failed, 80 passed"
    );
}

/// Passing tests in a form that no pattern knows.
fn unknown_passes() -> String {
    let name =
        |number: usize| format!("{}{}", char::from(b'a' + (number / 26) as u8), char::from(b'a' + (number % 26) as u8));
    repeated(80, |number| format!("x{} holds (good)", name(number)))
}

#[test]
fn a_rare_line_is_shown_though_no_pattern_knows_it() {
    let passes = unknown_passes();
    let log = format!("{passes}tax holds (amiss)\nthe sum came to 12\n{passes}error: the suite is red\n");
    for prefix in ["", "<worker 7> "] {
        let log: String = log.lines().map(|line| format!("{prefix}{line}\n")).collect();
        let digest = Digest::of(log.as_bytes());
        assert!(digest.contains("tax holds (amiss)") && digest.contains("the sum came to 12"), "{digest}");
        assert!(digest.matches("(good)").count() <= 3, "{digest}");
    }
}

#[test]
fn a_cause_comes_with_what_the_program_was_doing() {
    let steps = repeated(40, |number| format!("INFO applying step {number}"));
    check(&format!("{steps}KeyError: 'id'"), &["applying step 39\nKeyError"], &["step 36"]);
}

#[test]
fn one_message_in_many_files_does_not_crowd_out_another() {
    let many = ["a", "b", "c", "d", "e", "f"].map(|file| format!("{file}.c:1:1: error: no header\n")).concat();
    check(&format!("{many}z.c:1:1: error: no type"), &["a.c", "z.c", "2 more causes"], &["e.c"]);
}

#[test]
fn the_lines_of_another_service_do_not_break_a_stack() {
    let log = "api-1  | Traceback (most recent call last):\ndb-1   | checkpoint done\napi-1  |   File \"api.py\", line 3, in boot\n\
               db-1   | checkpoint done\napi-1  | KeyError: 'PORT'";
    check(log, &["api.py\", line 3", "KeyError: 'PORT'"], &[]);
}

#[test]
fn output_that_json_wraps_is_unwrapped() {
    check(
        r#"{"stream":"stderr","log":"main.go:3:1: undefined: \"total\"\n"}"#,
        &["main.go:3:1: undefined: \"total\""],
        &["stream"],
    );
}

#[test]
fn an_endless_line_takes_bounded_memory_and_keeps_its_end() {
    let mut digest = Digest::default();
    for _ in 0..40 {
        digest.feed(&b" 50%|#####     |\r".repeat(4000));
    }
    assert!(digest.previous.len() + digest.current.len() < 2 * WINDOW);
    digest.feed(b"fatal: out of disk");
    assert_eq!(digest.finish(), "fatal: out of disk");
}

#[test]
fn a_flood_of_errors_says_that_it_was_not_all_searched() {
    let digest = Digest::of(repeated(80_000, |number| format!("a.c:{number}:1: error: boom")).as_bytes());
    assert!(digest.starts_with("a.c:0:1: error: boom") && digest.contains("too many errors to search"), "{digest}");
}

const NOISE: [&str; 8] = [
    "test shelf::handles_error_# ... ok",
    "  ✓ rejects a failed payment # (2 ms)",
    "lib.c:#:1: warning: unused variable 'error'",
    "INFO request # done, errors=0",
    "ERROR retry # failed",
    " #%|####      |\r #%|#####     |",
    "copying part #",
    "",
];
const CAUSES: [&[&str]; 5] = [
    &["src/cart.c:3:9: error: unknown type name 'price'"],
    &["cart/sum.go:3:9: declared and not used: total"],
    &["Traceback (most recent call last):", "  File \"cart.py\", line 3, in sum", "KeyError: 'price'"],
    &["thread 'sums' panicked at src/cart.rs:3:9:", "the basket is empty"],
    &["  ● sums prices", "    Received: 275", "      at sum (cart.js:3:9)"],
];
const PREFIXES: [&str; 5] =
    ["", "2026-03-01T10:00:00.1234567Z ", "web-1  | ", "[12:00:01] ", "\x1b[32m#7 1.25\x1b[0m "];

/// Mostly a short stretch, and sometimes one so long that the log is skimmed.
fn noise() -> impl Strategy<Value = Vec<String>> {
    let count = prop_oneof![4 => 0..200_usize, 1 => 9000..12_000_usize];
    (prop::collection::vec(prop::sample::select(&NOISE[..]), 1..12), count).prop_map(|(lines, count)| {
        (0..count).map(|number| lines[number % lines.len()].replacen('#', &number.to_string(), 1)).collect()
    })
}

fn log_with_cause() -> impl Strategy<Value = (String, &'static [&'static str])> {
    let parts =
        (noise(), prop::sample::select(&CAUSES[..]), noise(), prop::sample::select(&PREFIXES[..]), any::<bool>());
    parts.prop_map(|(before, cause, after, prefix, is_crlf)| {
        let lines =
            before.iter().map(String::as_str).chain(cause.iter().copied()).chain(after.iter().map(String::as_str));
        (lines.map(|line| format!("{prefix}{line}{}", if is_crlf { "\r\n" } else { "\n" })).collect(), cause)
    })
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn a_planted_cause_survives_any_noise((log, cause) in log_with_cause()) {
        let digest = Digest::of(log.as_bytes());
        prop_assert!(cause.iter().all(|line| digest.contains(line.trim())), "{digest}");
    }

    #[test]
    fn the_sizes_of_chunks_never_change_the_digest((log, _) in log_with_cause(), size in prop_oneof![1..9_usize, 9..200_000_usize]) {
        let mut digest = Digest::default();
        for chunk in log.as_bytes().chunks(size) {
            digest.feed(chunk);
        }
        prop_assert_eq!(digest.finish(), Digest::of(log.as_bytes()));
    }

    #[test]
    fn any_output_gives_a_digest_within_the_limit(
        lines in prop::collection::vec(
            (prop::sample::select([&NOISE[..], &CAUSES.concat()].concat()), prop::collection::vec(any::<u8>(), 0..9), 0..150_usize),
            0..60,
        ),
    ) {
        let line = |(start, bytes, times): &(&str, Vec<u8>, usize)| [start.as_bytes(), &bytes.repeat(*times), b"\"\\\n"].concat();
        let digest = Digest::of(&lines.iter().flat_map(line).collect::<Vec<_>>());
        prop_assert!(serde_json::to_string(&digest).unwrap().len() <= LONGEST);
        prop_assert!(!digest.contains(|letter: char| letter.is_control() && !"\n\t".contains(letter)));
    }
}
