use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::jobs::{CommandHash, Starter};
use crate::testing::{at, seeded};

/// Two agents in each of two sessions.
fn agent(number: u8) -> CallerId {
    let session = format!("host:{}", number / 2);
    CallerId { agent: Some(format!("{session}:{number}")), session: Some(session), process: None }
}

fn checkout(number: u8) -> Project {
    Project { folder: format!("/checkout{number}").into(), is_checkout: true, ..Project::default() }
}

/// A run's starter, checkout and command, and its length and exit code if it has ended.
type Drawn = (u8, u8, u8, Option<(i64, i32)>);

/// Newest first.
fn histories() -> impl Strategy<Value = Vec<Found>> {
    let run = (0..4_u8, 0..2_u8, 0..2_u8, prop::option::of((1..30_i64, 0..2)));
    prop::collection::vec(run, 0..7).prop_map(|runs| {
        let found = |((starter, folder, command, end), place): (Drawn, i64)| {
            let project = checkout(folder);
            let end = end.map(|(length, code)| json!({"at": at(place * 10 + length), "exit_code": code}));
            let job = Job {
                wrapper: None,
                id: format!("j{place}"),
                name: "test".into(),
                command: String::new(),
                started_at: at(place * 10),
                starter: Starter {
                    caller: agent(starter),
                    folder: project.folder.clone(),
                    command: CommandHash::of(&[command.to_string()]),
                    ..Starter::default()
                },
                project,
                native: None,
                end: end.map(|end| serde_json::from_value(end).unwrap()),
            };
            Found { state: job.state(Some(true)), job, cursor: 2 * place as u64 }
        };
        let mut runs: Vec<_> = runs.into_iter().zip(1..).map(found).collect();
        runs.reverse();
        runs
    })
}

/// The run that agent 0 is given in checkout 0.
fn given<'a>(runs: &'a [Found], starts: &[Start], reported: &[String], began: Option<Timestamp>) -> Option<&'a Found> {
    let query = Query {
        caller: &agent(0),
        launcher: None,
        folder: &checkout(0).folder,
        project: &checkout(0),
        session_began: began,
        wait_began: at(1000),
        now: at(1000),
        wants_end: false,
        repeats_line: &|_| Ok(false),
        from: 1000,
        after: None,
        was_reported_to: &|_, job| Ok(reported.contains(&job.id)),
        later_commands: &|_| Ok(Vec::new()),
    };
    match query.resolve(runs, starts).unwrap() {
        Meaning::Run(run) => Some(run),
        _ => None,
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn no_caller_is_given_the_run_of_another(runs in histories()) {
        let Some(run) = given(&runs, &[], &[], None) else { return Ok(()) };
        let starter = &run.job.starter.caller;
        if runs.iter().any(|run| run.job.starter.caller == agent(0)) {
            prop_assert_eq!(starter, &agent(0));
        } else if runs.iter().any(|run| run.job.starter.caller == agent(1)) {
            prop_assert_eq!(starter, &agent(1));
        } else {
            prop_assert_eq!(&run.job.project, &checkout(0));
        }
    }

    #[test]
    fn no_finished_run_is_given_twice(runs in histories()) {
        let mut reported = Vec::new();
        while let Some(run) = given(&runs, &[], &reported, None).filter(|run| run.state != State::Running) {
            prop_assert!(!reported.contains(&run.job.id));
            reported.push(run.job.id.clone());
        }
    }

    #[test]
    fn no_earlier_run_stands_in_for_an_announced_one(runs in histories(), shell in 0..3_usize) {
        let shell = [ShellState::Running, ShellState::Ended, ShellState::Unknown][shell];
        let run = given(&runs, &[Start { caller: agent(0), call: "call".into(), cursor: 999, shell }], &[], None);
        prop_assert!(run.is_none());
    }

    #[test]
    fn no_run_that_ended_before_the_session_is_given(runs in histories()) {
        let run = given(&runs, &[], &[], Some(at(900)));
        prop_assert!(run.is_none_or(|run| run.job.end.is_none() || agent(0).shares_session_with(&run.job.starter.caller)));
    }

    #[test]
    fn no_run_that_ended_yesterday_is_given(mut runs in histories()) {
        for end in runs.iter_mut().filter_map(|run| run.job.end.as_mut()) {
            end.at = at(-24 * 3_600_000);
        }
        prop_assert!(given(&runs, &[], &[], None).is_none_or(|run| run.state == State::Running));
    }

    #[test]
    fn a_callers_only_run_is_always_found(runs in histories()) {
        if let [own] = runs.iter().filter(|run| run.job.starter.caller == agent(0)).collect::<Vec<_>>()[..] {
            prop_assert_eq!(given(&runs, &[], &[], None).map(|run| run.cursor), Some(own.cursor));
        }
    }
}
