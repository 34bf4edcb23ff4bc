//! The flags of `waitfold room`.

use std::path::PathBuf;

use clap::Subcommand;
use waitfold_core::Cursor;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  waitfold room wait --events
  waitfold room msg send codex 'Is the parser yours?'
  waitfold room release --status 'Parser done' --next-action 'Review src/parse.rs'

Exit codes: 0 for every result, 1 if the room refuses (the cause is on stderr), 2 for bad usage.")]
pub struct Args {
    /// Act as this member [default: $WAITFOLD_AGENT, or the calling agent or user]
    #[arg(long, global = true, value_name = "ID")]
    pub agent: Option<String>,
    /// A path in the room [default: the current folder]
    #[arg(long = "path", id = "in", global = true, value_name = "DIR")]
    pub path: Option<PathBuf>,
    #[command(subcommand)]
    pub verb: Verb,
}

#[derive(clap::Args)]
pub struct At {
    /// A path in the room
    #[arg(conflicts_with = "in")]
    pub path: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Verb {
    /// Show your id
    #[command(after_help = "Example:\n  waitfold room whoami --explain")]
    Whoami {
        /// Also say where it comes from
        #[arg(long)]
        explain: bool,
    },
    /// List the rooms that cover a path
    #[command(after_help = "Example:\n  waitfold room list --all")]
    List {
        #[command(flatten)]
        at: At,
        /// Every room in the store
        #[arg(long)]
        all: bool,
    },
    /// Join the room, making or reopening it if need be
    #[command(after_help = "Example:\n  waitfold room join docs --force-new")]
    Join {
        #[command(flatten)]
        at: At,
        /// Make a room at this very folder, even inside another
        #[arg(long)]
        force_new: bool,
    },
    /// Leave, and give up any turn
    #[command(after_help = "Example:\n  waitfold room leave")]
    Leave(At),
    /// Remove another member
    #[command(after_help = "Example:\n  waitfold room kick codex:1a2b3c4d --reason 'It has gone'")]
    Kick {
        /// The member's id
        #[arg(value_name = "AGENT_ID")]
        member: String,
        #[command(flatten)]
        flags: ReasonFlags,
    },
    /// Show the room and its members
    #[command(after_help = "Example:\n  waitfold room state")]
    State(At),
    /// Wait for your turn, and claim it
    #[command(after_help = "Example:\n  waitfold room wait --events --timeout 1h")]
    Wait {
        #[command(flatten)]
        listen: Listen,
        /// Such as 90, 4m30s or 1d [default: 10m]
        #[arg(long, value_name = "TIME")]
        timeout: Option<String>,
    },
    /// Claim the turn if it is there now
    #[command(after_help = "Example:\n  waitfold room try")]
    Try(Listen),
    /// End your turn. The first who is waiting gets it
    #[command(after_help = "Example:\n  waitfold room release --status 'Parser done' --next-action 'Review it'")]
    Release {
        #[command(flatten)]
        at: At,
        #[command(flatten)]
        handoff: HandoffFlags,
    },
    /// Release, or assign if the first argument is an id with a colon
    #[command(after_help = "Example:\n  waitfold room pass codex:1a2b3c4d --stdin < handoff.json")]
    Pass {
        /// A member's id, or a path in the room
        #[arg(value_name = "TARGET_OR_PATH")]
        first: Option<String>,
        #[command(flatten)]
        at: At,
        #[command(flatten)]
        handoff: HandoffFlags,
    },
    /// End your turn, and reserve it for one member
    #[command(after_help = "Example:\n  waitfold room assign codex --stdin < handoff.json")]
    Assign {
        /// An id, a name such as codex, or next
        target: String,
        #[command(flatten)]
        at: At,
        #[command(flatten)]
        handoff: HandoffFlags,
    },
    /// Claim the turn, or take it from a holder that is gone
    #[command(visible_alias = "takeover")]
    #[command(after_help = "Example:\n  waitfold room take --reason 'The holder has gone'")]
    Take {
        #[command(flatten)]
        flags: ReasonFlags,
        /// A person has asked you to override a living holder
        #[arg(long)]
        operator_requested: bool,
        /// Only if this is still the current turn
        #[arg(long, value_name = "TURN_ID")]
        turn: Option<u64>,
    },
    /// Print the history, or wait for what comes next
    #[command(after_help = "Example:\n  waitfold room events --follow --event claim,release")]
    Events {
        #[command(flatten)]
        at: At,
        #[command(flatten)]
        stream: Stream,
        /// Only these types, with commas
        #[arg(long, value_name = "TYPES", value_delimiter = ',')]
        event: Vec<String>,
        /// At most 500 [default: 100]
        #[arg(long, conflicts_with = "blocking")]
        limit: Option<usize>,
    },
    /// Send and receive messages
    #[command(subcommand)]
    #[command(after_help = "Example:\n  waitfold room msg recv --wait")]
    Msg(Msg),
    /// Keep notes, which wake nobody
    #[command(subcommand)]
    #[command(after_help = "Example:\n  waitfold room notes list")]
    Notes(Notes),
    /// Show or change the working advice
    #[command(subcommand)]
    #[command(after_help = "Example:\n  waitfold room instructions show")]
    Instructions(Instructions),
    /// Close the room, which ends every wait in it
    #[command(after_help = "Example:\n  waitfold room close --reason 'All done'")]
    Close(ReasonFlags),
}

#[derive(clap::Args)]
pub struct ReasonFlags {
    #[command(flatten)]
    pub at: At,
    /// OutdatedReason, for the history
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub reason: Option<String>,
    /// Even against a member that is active
    #[arg(long)]
    pub force: bool,
}

#[derive(clap::Args)]
pub struct Listen {
    #[command(flatten)]
    pub at: At,
    /// Accept only a turn that is assigned to you
    #[arg(long)]
    pub park: bool,
    /// Also return for messages and events. A holder then goes on listening
    #[arg(long)]
    pub events: bool,
    /// Replay from this cursor [default: what you have not read]
    #[arg(long, value_name = "CURSOR", requires = "events")]
    pub after: Option<Cursor>,
    /// self, any or a member [default: self]
    #[arg(long, requires = "events")]
    pub target: Option<String>,
}

#[derive(clap::Args)]
pub struct HandoffFlags {
    /// What you did
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub status: Option<String>,
    /// What is to be done next
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub next_action: Option<String>,
    /// Read the handoff as JSON: status, next_action, artifacts, open_questions, do_not
    #[arg(long, conflicts_with_all = ["status", "next_action"])]
    pub stdin: bool,
    /// Only if this is still the current turn
    #[arg(long, value_name = "TURN_ID")]
    pub turn: Option<u64>,
    /// Only if this is still the current lease
    #[arg(long, value_name = "LEASE_ID")]
    pub lease: Option<String>,
}

#[derive(clap::Args)]
pub struct Stream {
    /// Block until there is a batch
    #[arg(long, group = "blocking")]
    pub wait: bool,
    /// Print batches until a signal comes
    #[arg(long, group = "blocking")]
    pub follow: bool,
    /// Start after this cursor
    #[arg(long, value_name = "CURSOR")]
    pub after: Option<Cursor>,
    /// self, any or a member
    #[arg(long)]
    pub target: Option<String>,
    /// Only from this member
    #[arg(long, value_name = "MEMBER")]
    pub from: Option<String>,
    /// How long to block [default: 10m, or with --follow for ever]
    #[arg(long, value_name = "TIME", requires = "blocking")]
    pub timeout: Option<String>,
}

#[derive(Subcommand)]
pub enum Msg {
    /// Write to one member, or to the room
    #[command(after_help = "Example:\n  waitfold room msg send room 'The tests pass'")]
    Send {
        /// The recipient (an id, a name, or room), then the text
        #[arg(value_name = "RECIPIENT TEXT", required_unless_present = "room")]
        words: Vec<String>,
        /// To everyone, with no recipient named
        #[arg(long)]
        room: bool,
        /// Mark it as urgent
        #[arg(long)]
        interrupt: bool,
        /// Read the text from stdin
        #[arg(long)]
        stdin: bool,
    },
    /// Print the messages that you have not read
    #[command(after_help = "Example:\n  waitfold room msg recv --wait --from codex")]
    Recv(Stream),
}

#[derive(Subcommand)]
pub enum Notes {
    /// Add a note
    #[command(after_help = "Example:\n  waitfold room notes add 'The cache test is flaky'")]
    Add {
        /// The note
        #[arg(value_name = "TEXT")]
        words: Vec<String>,
        /// The turn that it is about
        #[arg(long, value_name = "TURN_ID")]
        turn: Option<u64>,
        /// Read the text from stdin
        #[arg(long)]
        stdin: bool,
    },
    /// List notes, oldest first
    #[command(after_help = "Example:\n  waitfold room notes list --limit 10")]
    List {
        /// Changes nothing, since no note is ever resolved
        #[arg(long)]
        all: bool,
        /// Start after this note
        #[arg(long, value_name = "NOTE_ID")]
        after: Option<Cursor>,
        /// At most 200 [default: 50]
        #[arg(long)]
        limit: Option<usize>,
    },
}

#[derive(Subcommand)]
pub enum Instructions {
    /// Print the bundled advice, then the user's, then the project's
    #[command(after_help = "Example:\n  waitfold room instructions show --scope project")]
    Show {
        #[command(flatten)]
        at: At,
        /// Show this host's sections [default: the caller's]
        #[arg(long, value_name = "HOST")]
        harness: Option<String>,
        /// Which of them
        #[arg(long, default_value = "effective", value_parser = ["effective", "bundled", "user", "project"])]
        scope: String,
    },
    /// Open the user's or the project's file in $VISUAL or $EDITOR
    #[command(after_help = "Example:\n  waitfold room instructions edit --project")]
    Edit(Layer),
    /// Delete the user's or the project's file
    #[command(mut_group("layer", |group| group.required(true)))]
    #[command(after_help = "Example:\n  waitfold room instructions reset --user")]
    Reset(Layer),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("layer"))]
pub struct Layer {
    #[command(flatten)]
    pub at: At,
    /// Beside your config
    #[arg(long, group = "layer")]
    pub user: bool,
    /// .waitfold/instructions.md
    #[arg(long, group = "layer")]
    pub project: bool,
}

impl Layer {
    pub fn scope(&self) -> &'static str {
        if self.project { "project" } else { "user" }
    }
}
