//! Many processes, some of which are killed.

use super::*;

const WORKERS: usize = 16;
const TURNS: usize = 1000;
const KILLS: usize = 6;

/// Each worker is its own host. It counts by reading the last number and then writing the next, which two holders at
/// once would get wrong. If `stall` exists, it removes that and waits in the middle, to be killed.
const WORKER: &str = r#"
export CLAUDE_CODE_SESSION_ID=$1 CLAUDE_PID=$$
while result=$("$0" room wait --events); do
    printf '%s\n' "$result"
    case $result in
        '{"status":"closed"'*) exec "$0" room msg recv ;;
        '{"status":"takeover_available"'*) "$0" room take --reason gone > /dev/null 2>&1 || continue ;;
        '{"status":"your_turn"'*) ;;
        *) continue ;;
    esac
    n=$(($(tail -n 1 counter) + 1))
    if [ -e stall ]; then rm stall; echo "$1" > stalled; sleep 600; fi
    echo $n >> counter
    if [ $((n % 20)) = 1 ]; then "$0" room msg send room "$n" > /dev/null || exit; fi
    if [ $n -ge $2 ]; then "$0" room close; else "$0" room release --status $n; fi > /dev/null || exit
done
exit 1"#;

fn kill_with_children(worker: Running) {
    // SAFETY: `kill` takes no pointer, and the group's leader is our child that has not been reaped.
    assert_eq!(unsafe { libc::kill(-(worker.pid() as i32), SIGKILL) }, 0);
    worker.finish();
}

#[test]
fn sixteen_processes_count_exactly_while_some_are_killed() {
    let sandbox = Sandbox::new();
    sandbox.write("counter", "0\n");
    ok(&sandbox, "starter", "try");
    let spawn = |n: usize| {
        sandbox.program("setsid").args(["sh", "-c", WORKER, BINARY, &n.to_string(), &TURNS.to_string()]).spawn()
    };
    let mut workers: std::collections::BTreeMap<_, _> = (0..WORKERS).map(|n| (n, spawn(n))).collect();
    until("all are in the queue", || {
        ok(&sandbox, "starter", "state")["room"]["queue"].as_array().unwrap().len() == WORKERS
    });
    ok(&sandbox, "starter", "leave");

    let mut random = fastrand::Rng::with_seed(1);
    for reached in (10..=TURNS).step_by(10) {
        until("the count goes on", || sandbox.read("counter").lines().count() > reached);
        match reached % 100 == 0 && reached / 100 <= KILLS {
            true if reached % 200 == 0 => {
                sandbox.write("stalled", "");
                sandbox.write("stall", "");
                let holder = until_some("a holder stalls", || sandbox.read("stalled").strip_suffix('\n')?.parse().ok());
                kill_with_children(workers.remove(&holder).unwrap());
            }
            true => {
                let victim = *random.choice(workers.keys()).unwrap();
                kill_with_children(workers.remove(&victim).unwrap());
            }
            false => {}
        }
    }

    let outputs: Vec<_> = workers.into_iter().map(|(n, worker)| (n, worker.finish().success().stdout)).collect();
    assert_eq!(sandbox.read("counter"), (0..=TURNS).map(|n| format!("{n}\n")).collect::<String>());
    let sent = ok(&sandbox, "starter", "events --event message_sent");
    assert!(sent.as_array().unwrap().len() >= TURNS / 20 - KILLS);
    assert!(ok(&sandbox, "starter", "events --event takeover").as_array().unwrap().len() >= KILLS / 2);
    for (n, output) in outputs {
        let id = sandbox.cli(&["room", "whoami"]).env("CLAUDE_CODE_SESSION_ID", n.to_string()).run().json()["agent_id"]
            .take();
        let results = lines(&output);
        let heard =
            results.iter().flat_map(|line| line["events"].as_array().map_or(std::slice::from_ref(line), Vec::as_slice));
        assert_eq!(bodies(heard), bodies(sent.as_array().unwrap().iter().filter(|event| event["from_agent_id"] != id)));
        let turns = results.iter().filter(|result| result["status"] == "your_turn").count();
        assert!(turns > TURNS / WORKERS / 2, "worker {n} had only {turns} turns");
    }
}
