"""One module for each topic. A row is a function that yields lines of the table; its docstring is its method."""

from harness.bench import Row

from . import footprint, growth, history, jobs, logs, machines, rooms, saving, squads, startup, store, tokens, wake

TOPICS: dict[str, dict[str, Row]] = {
    topic.__name__.rpartition(".")[2]: {row.__name__.replace("_", "-"): row for row in topic.ROWS}
    for topic in (startup, wake, footprint, tokens, store, history, growth, logs, jobs, rooms, machines, squads, saving)
}
ROWS = {name: row for rows in TOPICS.values() for name, row in rows.items()}
