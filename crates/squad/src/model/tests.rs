use proptest::prelude::*;
use serde_json::{Value, json};
use waitfold_core::testing::{at, seeded};

use super::options::{Mode, Task};
use super::planner::{self, Files, Plan, PlanRequest, Profile, Scan};
use super::reply::Reply;
use super::run::{Run, State};
use super::scope::{self, Change, Scope};
use super::settings::{Layers, Polling, ReadLimits, Sandbox, Source};
use super::{brief, contract};

fn files() -> Files {
    let paths = "README.md api/go.mod api/README.md api/tools/go.mod apps/web/package.json apps/web/src/a.js \
                 node_modules/x/package.json";
    paths.split(' ').map(|path| (path.into(), 1000)).collect()
}

fn plan(query: &str, folder: &str, mode: Mode, limits: ReadLimits) -> Plan {
    let ask = PlanRequest { query: query.into(), folder: folder.into(), mode, tasks: Vec::new() };
    planner::plan(&ask, &files(), &Profile::discover("", &files()), limits).unwrap()
}

#[test]
fn a_request_is_split_between_the_projects_that_it_names() {
    assert_eq!(Profile::discover("", &files()).project_roots, ["api", "apps/web"]);
    let tasks = |query, folder, mode| brief::outline(&plan(query, folder, mode, ReadLimits::default()).tasks);
    assert_eq!(tasks("call the API.", "apps/web/src", Mode::Auto), "primary (apps/web/**), secondary (api/**)");
    assert_eq!(tasks("make it rapid", "apps/web/src", Mode::Auto), "single (apps/web/**)");
    assert_eq!(tasks("call the api", "apps/web", Mode::ForceSingle), "single (apps/web/**)");
    assert_eq!(tasks("call the api", "", Mode::Auto), "single (**)");
    assert_eq!(tasks("mend web", "", Mode::ForceDual), "primary (apps/web/**), secondary (api/**)");
}

#[test]
fn only_whole_words_make_a_request_simple() {
    let scan = |query| plan(query, "", Mode::Auto, ReadLimits::default()).scan;
    assert_eq!(scan("write a docker context loader"), Scan::Light);
    assert_eq!(scan("fix two typos"), Scan::None);
    assert_eq!(scan("rename the schema"), Scan::Heavy);
}

#[test]
fn globs_match_whole_names() {
    let holds = |glob: &str, path| {
        let task = Task { scope: vec![glob.into()], deny: vec!["**/*.lock".into()], ..Task::default() };
        Scope::of(&task).unwrap().holds(path)
    };
    for (glob, path) in [("src", "src/a/b"), ("./src/", "src/a"), ("**/*.md", "a.md"), ("[id]/?", "[id]/é"), (".", "a")]
    {
        assert!(holds(glob, path), "{glob} {path}");
    }
    for (glob, path) in [("src", "src2/a"), ("*.md", "a/b.md"), ("a.b", "axb"), ("**", "a/x.lock"), ("b", "a\nb")] {
        assert!(!holds(glob, path), "{glob} {path}");
    }
}

#[test]
fn config_folders_are_protected_at_any_depth_and_in_any_case() {
    let is_safe = |path: &str| {
        let change = Change { path: path.into(), status: 'A', is_repository: false };
        scope::check_safety(&[change], &[".host".into()]).is_ok()
    };
    assert!([".gitignore", "a.host/x", ".github/x"].into_iter().all(is_safe));
    assert!(![".git/config", "a/.GIT", ".host", "a/.Host/settings"].into_iter().any(is_safe));
}

#[test]
fn protected_names_hold_in_every_spelling_that_a_volume_takes_for_them() {
    let protected = [".mcp.json", ".skills", "opencode.json", "café/straße", ""].map(String::from);
    let is_safe = |path: &str| {
        let change = Change { path: path.into(), status: 'A', is_repository: false };
        scope::check_safety(&[change], &protected).is_ok()
    };
    let folded = [".mcp.jſon", ".s\u{212a}ills/a", ".gıt/config", "CAFE\u{301}/STRASSE", "café/straẞe/a"];
    let ignorable = [".g\u{200c}it/config", "\u{feff}.mcp.json", ".mcp.json\u{ad}"];
    let windows = [".git. /config", ".mcp.json.", ".mcp.json::$DATA", ".git:$I30:$INDEX_ALLOCATION/a", r"a\.git\b"];
    let short = ["GIT~1/config", "mcp~1.jso", "OPENCO~2.JSO", "OPENC~10.JSO", "SK1F0A~1/a", "git~1./a"];
    for path in [&folded[..], &ignorable, &windows, &short].concat() {
        assert!(!is_safe(path), "{path}");
    }
    for path in ["mcp.json", ".mcp.json5", "cafe/straße", "café/a/straße", "git~", "git~1.txt", "notes~1", "a:b"] {
        assert!(is_safe(path), "{path}");
    }
}

#[test]
fn later_layers_override_by_key_and_keep_the_users_extra_config() {
    let mut layers = Layers::default();
    layers.add(Source::User, json!({"coder": {"model": "a", "parallel": 2, "extra_config": ["x=1"]}})).unwrap();
    layers.add(Source::Repository, json!({"review_window": "0s", "verify": ["make"]})).unwrap();
    layers.add(Source::Call, json!({"coder": r#"{"model": "b", "extra_config": ["y=2"]}"#, "verify": null})).unwrap();
    let coder = &layers.settings.coder;
    assert_eq!((coder.model.as_deref(), coder.parallel, layers.settings.review_window), (Some("b"), 2, None));
    assert_eq!(coder.extra_config, ["x=1", "y=2"]);
    assert_eq!(layers.extra_sources, [Source::User, Source::Call]);
    assert_eq!(layers.verify_source, Some(Source::Repository));
}

#[test]
fn the_contract_has_every_option_and_no_dangling_reference() {
    let contract = contract::contract(&Default::default());
    for option in ["wait", "tasks", "report", "verify", "review_window", "coder"] {
        assert!(contract["$defs"]["StartOptions"]["properties"][option].is_object(), "{option}");
    }
    for reference in contract.to_string().split("\"$ref\":\"#").skip(1) {
        assert!(contract.pointer(reference.split('"').next().unwrap()).is_some(), "{reference}");
    }
}

#[test]
fn notes_lose_their_code_and_their_oldest_lines() {
    assert_eq!(brief::compact("new\n```\ncode\n```\n\nold\noldest\n", 10), "new\nold\n");
    assert_eq!(brief::quoted("a\n```\n## b"), "````\na\n```\n## b\n````");
}

fn run(id: &str) -> Run {
    let record = json!({"id": id, "checkout": "/a", "worktrees": "/b", "title": "", "started_at": at(0),
        "state": "planning", "since": at(0), "summary": [], "polling": {}, "lease": ""});
    serde_json::from_value(record).unwrap()
}

fn states() -> impl Strategy<Value = State> {
    use State::*;
    prop::sample::select(&[Planning, Review, Coding, Merging, Verifying, Done, NoChanges, Failed, Conflict, Lost][..])
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_final_state_never_changes_and_a_cancel_wins(steps in prop::collection::vec(prop::option::of(states()), 0..12)) {
        let mut run = run("a");
        for step in steps {
            let next = match step {
                Some(State::Lost) => run.clone().abandoned(),
                Some(state) => run.entering(state, Vec::new(), at(1)),
                None => run.asked_to_cancel(None).unwrap_or(run.clone()),
            };
            prop_assert!(next.state >= run.state && (next == run || !run.state.is_final()));
            prop_assert!(next.cancel.is_none() || !next.state.is_success());
            run = next;
        }
    }

    #[test]
    fn advice_stays_within_its_jitter_and_its_cap(id in "[a-z]{8}", seconds in 0..2000_i64, max_ms in 0..99_000_u64) {
        let run = Run { state: State::Coding, polling: Polling { max_ms, jitter_ratio: 0.1 }, ..run(&id) };
        let advice = Reply::new(&run, 1, 0, at(seconds * 1000)).forced_wait_ms;
        let longest = if seconds < 20 { 8800 } else { 66_000 };
        prop_assert!((5000..=max_ms.clamp(5000, longest)).contains(&advice));
    }

    #[test]
    fn no_layer_but_the_users_widens_the_sandbox(wishes in prop::array::uniform3(0..3_usize)) {
        let all = [Sandbox::ReadOnly, Sandbox::WorkspaceWrite, Sandbox::DangerFullAccess];
        let mut layers = Layers::default();
        let added = [Source::User, Source::Repository, Source::Call].into_iter().zip(wishes)
            .try_for_each(|(source, wish)| layers.add(source, json!({"execution": {"sandbox": all[wish]}})));
        prop_assert_eq!(added.is_ok(), wishes.iter().rev().is_sorted());
    }

    #[test]
    fn scans_keep_to_their_limits(max_files in 0..4_usize, max_file_bytes in 0..1500_usize, max_total_bytes in 0..2500_usize) {
        let readings = plan("api", "api", Mode::Auto, ReadLimits { max_files, max_file_bytes, max_total_bytes }).readings;
        prop_assert!(readings.len() <= max_files && readings.iter().all(|(_, bytes)| *bytes <= max_file_bytes));
        prop_assert!(readings.iter().map(|(_, bytes)| bytes).sum::<usize>() <= max_total_bytes);
    }

    #[test]
    fn the_shared_contract_fits_and_keeps_the_interface(query in 0..6000_usize, api in 0..4000_usize, tasks in 0..400_usize) {
        let tasks: Vec<_> = (0..tasks).map(|n| Task { name: format!("task{n}"), ..Task::default() }).collect();
        let api = json!("a".repeat(api));
        let contract = brief::shared_contract(&"q".repeat(query), &tasks, Some(&api)).unwrap();
        prop_assert!(contract.len() <= brief::CONTRACT_BYTES);
        prop_assert_eq!(&serde_json::from_str::<Value>(&contract).unwrap()["api_contract"], &api);
    }
}
