//! The flags of `waitfold await`, and the request that they stand for.

use clap::{ArgGroup, ValueEnum};
use serde_json::json;
use waitfold_core::awaiting::pattern;
use waitfold_core::condition::command::Command;
use waitfold_core::condition::http::{self, Http};
use waitfold_core::condition::tcp::Tcp;
use waitfold_core::condition::{Condition, Kind};
use waitfold_core::plan::SHORTEST_INTERVAL;
use waitfold_core::policy::Need;
use waitfold_core::request::Request;
use waitfold_core::{Error, Result, Span, decode, redact, text};
use waitfold_engine::allowlist;
use waitfold_wait::{App, gate};

/// A program is costly to run, and is rerun anyway when its files change. Built-in probes use the default interval.
const PROGRAM_INTERVAL: Span = Span::seconds(5);
const USAGE: &str = "waitfold await --timeout TIME [OPTIONS] (-- PROGRAM [ARG]... | --tcp-port PORT | --http URL)";
/// A call needs one of these.
const SUBJECTS: [&str; 5] = ["probe", "tcp_port", "http", "list_allowed", "explain"];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Stream {
    Stderr,
    Stdout,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Md,
    Json,
}

#[derive(clap::Args)]
#[command(version, override_usage = USAGE, after_help = super::explain::after_help())]
#[command(group = ArgGroup::new("subject").required(true).multiple(true).args(SUBJECTS))]
pub struct Args {
    /// Give up after this long: seconds, or such as 4m30s
    #[arg(long, value_name = "TIME", required_unless_present_any = ["list_allowed", "explain"])]
    pub timeout: Option<Span>,
    /// The pause between runs [default: 5 for a program, at most 0.25 for a local port or URL]
    #[arg(long, value_name = "TIME")]
    every: Option<Span>,
    /// The limit for one run. A run that reaches it counts as not yet [default: the time left]
    #[arg(long, value_name = "TIME")]
    pub probe_timeout: Option<Span>,
    /// Succeed only when a line matches, whatever the exit code
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    ok_match: Option<String>,
    /// Fail at once when a line matches. It beats --ok-match
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    pub err_match: Option<String>,
    /// How both patterns are read
    #[arg(long, default_value = "auto", value_parser = ["auto", "literal", "glob", "regex"])]
    mode: String,
    /// Instead of a program: this local port takes a connection
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    #[arg(conflicts_with_all = ["probe", "http", "ok_status", "ok_match", "err_match"])]
    tcp_port: Option<u16>,
    /// Instead of a program: a GET of this local URL gives --ok-status. Patterns see the body
    #[arg(long, value_name = "URL", conflicts_with = "probe")]
    http: Option<String>,
    /// The status that --http wants [default: 200]
    #[arg(long, value_name = "CODE", conflicts_with = "probe", value_parser = clap::value_parser!(u16).range(100..600))]
    ok_status: Option<u16>,
    /// Print this first, as a banner
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub question: Option<String>,
    #[arg(from_global)]
    pub quiet: bool,
    /// Print this at the end. Tokens: {RESULT} {STATUS} {REASON} {LINE} {ELAPSED} {TICKS} {QUESTION} {CMD} {TOOL}
    #[arg(long, visible_alias = "emit-stdout", value_name = "TEMPLATE", allow_hyphen_values = true)]
    pub emit: Option<String>,
    /// As --emit, to stderr
    #[arg(long, value_name = "TEMPLATE", allow_hyphen_values = true)]
    pub emit_stderr: Option<String>,
    /// Print a line this often while waiting
    #[arg(long, value_name = "TIME")]
    pub heartbeat: Option<Span>,
    /// That line. Tokens: {ELAPSED} {TICKS} {QUESTION} {CMD} {TOOL}
    #[arg(long, value_name = "TEMPLATE", default_value = "[{ELAPSED}s]", allow_hyphen_values = true)]
    pub heartbeat_emit: String,
    /// Where that line goes
    #[arg(long, value_name = "STREAM", default_value = "stderr")]
    pub heartbeat_to: Stream,
    /// Print the programs that may be probes
    #[arg(long)]
    pub list_allowed: bool,
    /// Print a guide, or a tool definition
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, default_missing_value = "md")]
    pub explain: Option<Format>,
    /// The program and its arguments. No shell runs it
    #[arg(last = true, value_name = "PROGRAM")]
    probe: Vec<String>,
}

impl Args {
    /// The probe as it was given.
    pub fn probe_text(&self) -> String {
        match (self.tcp_port, &self.http) {
            (Some(port), _) => format!("tcp localhost:{port}"),
            (_, Some(url)) => {
                let url = Http { url: url.clone(), ..Http::default() }.parsed_url();
                format!("GET {}", url.map(|url| redact::url(&url)).unwrap_or_default())
            }
            _ => self.probe.join(" "),
        }
    }

    pub fn request(&self, app: &App) -> Result<Request> {
        let mode = decode::from_value(json!(self.mode))?;
        let patterns = pattern::promote(self.ok_match.as_deref(), self.err_match.as_deref(), mode)?;
        let interval = self.every.or((!self.probe.is_empty()).then_some(PROGRAM_INTERVAL));
        Ok(Request {
            targets: vec![Condition { patterns, ..Condition::new(self.admitted_probe(app)?) }],
            timeout: self.timeout,
            interval: interval.map(|interval| interval.max(SHORTEST_INTERVAL)),
            ..Request::default()
        })
    }

    /// Checks the user's permission against the program that would really run.
    fn require_permission_to_run(&self, app: &App, refusal: &Error) -> Result<()> {
        let env = gate::guarded(app, &gate::places(app)).env;
        let need = match Need::command(&env.cwd, &self.probe) {
            Need::Command(argv) => gate::command_need(argv, &env),
            other => other,
        };
        require_permission(app, &need, refusal)
    }

    fn admitted_probe(&self, app: &App) -> Result<Kind> {
        let probe_timeout = self.probe_timeout.or(Some(Command::UNLIMITED));
        if let Some(port) = self.tcp_port {
            // A try that hangs on a full backlog must not use up the whole wait.
            return Ok(Tcp { address: port.to_string(), probe_timeout: self.probe_timeout, missing: false }.into());
        }
        if let Some(url) = &self.http {
            let status = self.ok_status.map(|code| decode::from_value(json!(code))).transpose()?.unwrap_or_default();
            let spec = Http { url: url.clone(), status, probe_timeout, ..Http::default() };
            let url = spec.parsed_url().map_err(|error| Error::at("--http", error.message))?;
            if let Some(need) = http::url_need(&url) {
                require_permission(app, &need, &Error::at("--http", "names another machine"))?;
            }
            return Ok(spec.into());
        }
        let argv = allowlist::admit(&self.probe, &app.env)
            .or_else(|refusal| self.require_permission_to_run(app, &refusal).map(|()| self.probe.clone()))?;
        Ok(Command { argv, probe_timeout, ..Command::default() }.into())
    }
}

fn require_permission(app: &App, need: &Need, refusal: &Error) -> Result<()> {
    if gate::policy(app, &gate::places(app))?.allows(need) {
        return Ok(());
    }
    let words = text::shell_command(need.allow_words());
    Err(Error::new(format_args!("{refusal}; the user can allow it with: waitfold allow {words}")))
}
