use serde_json::{Value, json};

use super::Format;

/// Checks that `edit` can be written and taken back byte for byte, in each spelling, and gives the edited text.
fn round_trip(format: Format, text: &str, edit: impl Fn(&mut Value)) -> String {
    let spellings =
        [text.replace('\n', "\r\n"), format!("\u{feff}{text}"), text.trim_end().into(), text.into()].map(|text| {
            let original = format.parse(&text).unwrap();
            let mut wanted = original.clone();
            edit(&mut wanted);
            let edited = format.rewrite(&text, &wanted).unwrap_or_else(|error| panic!("{text:?}: {error}"));
            assert_eq!(format.rewrite(&edited, &original).as_ref(), Ok(&text), "by way of {edited:?}");
            edited
        });
    let [crlf, bom, unended, plain] = spellings;
    assert_eq!(
        [crlf, bom, unended],
        [plain.replace('\n', "\r\n"), format!("\u{feff}{plain}"), plain.trim_end().into()]
    );
    plain
}

fn push(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().push(item);
}

#[test]
fn json_is_edited_in_its_own_layout() {
    let add = |text| round_trip(Format::Json, text, |config| config["new"] = json!([1]));
    assert_eq!(add("{}\n"), "{\n  \"new\": [\n    1\n  ]\n}\n");
    assert_eq!(add("{\"a\":1.50}\n"), "{\"a\":1.50, \"new\": [1]}\n");
    assert_eq!(add("{\n\t\"a\": \"é\" // a, b\n}\n"), "{\n\t\"a\": \"é\", // a, b\n\t\"new\": [\n\t\t1\n\t]\n}\n");
    assert_eq!(add("{\n \"a\": 1 /*,*/ ,\n}\n"), "{\n \"a\": 1 /*,*/ ,\n \"new\": [\n  1\n ],\n}\n");
    assert_eq!(add("{\n  // none\n}\n"), "{\n  // none\n  \"new\": [\n    1\n  ]\n}\n");
}

#[test]
fn half_an_emoji_in_json_is_kept() {
    let edited = round_trip(Format::Json, "{\"a\": \"\\ud83d\"}\n", |config| config["b"] = json!(1));
    assert_eq!(edited, "{\"a\": \"\\ud83d\", \"b\": 1}\n");
}

#[test]
fn toml_tables_go_at_the_end_and_lists_keep_their_comments() {
    let server = |text| round_trip(Format::Toml, text, |config| config["s"]["w"] = json!({"env": {"A": "b"}}));
    assert_eq!(server("a = 1\n# b = 2\n"), "a = 1\n# b = 2\n\n[s.w]\nenv = { A = \"b\" }\n");
    assert_eq!(server("s.x.a = 1979-05-27\n"), "s.x.a = 1979-05-27\n\n[s.w]\nenv = { A = \"b\" }\n");
    assert_eq!(server("s = {x = 1}\n"), "s = {x = 1, w = { env = { A = \"b\" } } }\n");
    let root = |text| round_trip(Format::Toml, text, |config| push(&mut config["r"], json!("n")));
    assert_eq!(root("r = ['a'] # c\n"), "r = ['a', \"n\"] # c\n");
    assert_eq!(root("r = [\n  'a', # c\n]\n"), "r = [\n  'a', # c\n  \"n\",\n]\n");
    assert_eq!(root("r = [\n  'a' # c\n]\n"), "r = [\n  'a', # c\n  \"n\"\n]\n");
}

#[test]
fn toml_keys_stay_in_their_order_and_an_emptied_table_stays() {
    let edited = round_trip(Format::Toml, "a.b = 1\nc = 2\na.d = 3\n[t]\n", |config| config["t"]["k"] = json!(4));
    assert_eq!(edited, "a.b = 1\nc = 2\na.d = 3\n[t]\nk = 4\n");
    assert_eq!(Format::Toml.rewrite("[s.w]\na = 1\n", &json!({"s": {}})).unwrap(), "[s]\n");
}

#[test]
fn yaml_rows_are_added_changed_and_removed_around_tags() {
    let row = json!({"insert": [{"id": "w", "args": ["a: #b\"\\"], "ms": 5}]});
    let written = "- insert:\n    - id: \"w\"\n      args: [\"a: #b\\\"\\\\\"]\n      ms: 5\n";
    let add = |text| round_trip(Format::Yaml, text, |config| push(config, row.clone()));
    assert_eq!(add("# mine\n[]\n"), format!("# mine\n{written}"));
    let theirs = "- id: x # c\n  config: !!js process.env.A\n# end\n";
    let both = add(theirs);
    assert_eq!(both, format!("{theirs}{written}"));
    let changed = round_trip(Format::Yaml, &both, |config| {
        config[1]["insert"][0]["args"][0] = json!("z");
        config[1]["insert"][0]["ms"] = json!(6);
    });
    assert!(changed.starts_with(theirs) && changed.ends_with("args: [\"z\"]\n      ms: 6\n"), "{changed}");
}

#[test]
fn a_syntax_error_names_its_line() {
    for (format, text) in [
        (Format::Json, "{\r\n\"a\": 'b'}"),
        (Format::Json, "\n[]"),
        (Format::Toml, "a = 1\na = 2"),
        (Format::Yaml, "# c\nplugins: {}"),
    ] {
        let error = format.parse(text).unwrap_err();
        assert!(error.message.starts_with("line 2: "), "{text:?}: {error}");
    }
}

fn random_object(random: &mut fastrand::Rng, depth: u32) -> Value {
    let names: Vec<_> = ["a", "b.c", "é \"", "d"].into_iter().filter(|_| random.bool()).collect();
    let value = |name: &str| match name {
        "a" if depth > 0 => random_object(random, depth - 1),
        "d" => (0..random.u32(..4)).map(|_| json!(["x", "// y", "#,\n"][random.usize(..3)])).collect(),
        _ => json!(random.u32(..3)),
    };
    names.iter().copied().zip(names.iter().copied().map(value)).collect()
}

#[test]
fn any_json_value_can_be_rewritten_into_any_other() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..500 {
        let old = random_object(&mut random, 3);
        let new = random_object(&mut random, 3);
        let commented = format!("{old:#}").replace('\n', " // kept\n");
        for text in [old.to_string(), format!("{old:#}"), commented] {
            let edited = Format::Json.rewrite(&text, &new).unwrap_or_else(|_| panic!("{text} to {new}"));
            assert_eq!(Format::Json.parse(&edited).unwrap(), new);
        }
    }
}
