//! Stores that a released build wrote, which every later build must open whole. `scripts/capture_store` wrote them, and
//! says what is in them. These tests know only the command line, MCP and hooks, so they outlast any change of format.

mod records;
mod store;
mod streams;
mod waits;

use self::store::Store;

macro_rules! on_each_backend {
    ($($module:ident::$test:ident)*) => {
        on_each_backend!(sqlite: $($module::$test)*);
        on_each_backend!(nats: $($module::$test)*);
    };
    ($backend:ident: $($module:ident::$test:ident)*) => {
        mod $backend {
            $(#[test]
            fn $test() {
                let name = concat!("released::", stringify!($backend), "::", stringify!($test));
                if let Some(mut store) = super::Store::open(name, concat!("format-1/", stringify!($backend))) {
                    super::$module::$test(&mut store);
                }
            })*
        }
    };
}

on_each_backend! {
    records::every_event_is_there
    records::signals_keep_their_state_and_data
    records::agents_keep_their_states_names_and_reports
    records::jobs_keep_their_endings_and_logs
    records::what_was_kept_aside_arrives_once
    records::a_room_keeps_its_turn_queue_notes_and_unread_messages
    records::a_handoff_reaches_the_next_holder
    records::a_squads_patch_still_applies
    waits::waits_are_listed_and_keep_their_deadlines
    waits::nothing_is_delivered_twice_or_left_out
    waits::a_quorum_keeps_its_count
    waits::baselines_hold
    waits::a_wait_stays_with_its_run_process_and_agent
    waits::a_wait_stays_with_its_commit
    waits::results_from_the_background_are_delivered
}
