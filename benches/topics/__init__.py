"""One module for each topic. A row is a function that yields lines of the table; its docstring is its method."""

from harness.bench import Row

from . import footprint, growth, jobs, logs, machines, rooms, squads, startup, store, tokens, wake

ROWS: dict[str, Row] = {
    row.__name__.replace("_", "-"): row
    for topic in (startup, wake, footprint, tokens, store, growth, logs, jobs, rooms, machines, squads)
    for row in topic.ROWS
}
