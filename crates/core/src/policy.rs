//! The gate. The MCP server runs outside the agent's sandbox, so a wait must not become a way out of it.

use std::net::IpAddr;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::repo::Repo;
use crate::{Error, ErrorKind, text};

/// Something that a request may do only with the user's permission.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Need {
    Command(Vec<String>),
    /// To run a command on a squad's work. This is wider than `Command`: the coders may have rewritten the program
    /// itself.
    Verify(Vec<String>),
    Host(String, u16),
    /// To read a file's contents. The policy judges the path with its links resolved.
    Path(PathBuf),
    /// To connect to a unix socket.
    Socket(PathBuf),
    /// To run an allowed command or a squad in a folder.
    Folder(PathBuf),
    Env(String),
    /// To ask about a repository with the user's login.
    Repository(Repo),
}

/// A program given by path is judged by its absolute path: `./check` is another program in every folder.
fn anchored(cwd: &Path, argv: &[String]) -> Vec<String> {
    let mut argv = argv.to_vec();
    if let Some(program) = argv.first_mut().filter(|program| program.contains(std::path::is_separator)) {
        *program = cwd.join(&program).components().collect::<PathBuf>().to_string_lossy().into();
    }
    argv
}

impl Need {
    pub fn command(cwd: &Path, argv: &[String]) -> Self {
        Self::Command(anchored(cwd, argv))
    }

    pub fn verify(checkout: &Path, argv: &[String]) -> Self {
        Self::Verify(anchored(checkout, argv))
    }

    /// The words after `waitfold allow`.
    pub fn allow_words(&self) -> Vec<String> {
        match self {
            Self::Command(argv) => [&["command".into()], argv.as_slice()].concat(),
            Self::Verify(argv) => [&["verify".into()], argv.as_slice()].concat(),
            Self::Host(host, port) => vec!["host".into(), format!("{host}:{port}")],
            Self::Path(path) | Self::Socket(path) => vec!["path".into(), path.to_string_lossy().into()],
            Self::Folder(path) => vec!["folder".into(), path.to_string_lossy().into()],
            Self::Repository(repo) => vec!["repo".into(), repo.to_string()],
            Self::Env(name) => vec!["env".into(), name.clone()],
        }
    }

    /// Describes the permission that is needed, in words that a request cannot make ambiguous.
    pub fn describe(&self) -> String {
        let what = text::printable(&text::shell_command(&self.allow_words()[1..]));
        match self {
            Self::Command(_) => format!("run {what}"),
            Self::Verify(_) => {
                format!("run {what} on a squad's work, and so any code that its coders write, unreviewed")
            }
            Self::Host(..) => format!("connect to {what}"),
            Self::Path(_) => format!("read {what}"),
            Self::Socket(_) => format!("connect to the socket {what}"),
            Self::Folder(_) => format!("work in {what} and the folders below it"),
            Self::Repository(_) => format!("use your gh login on {what}"),
            Self::Env(_) => format!("send the variable {what}"),
        }
    }

    pub fn refusal(&self) -> Error {
        let command = text::printable(&text::shell_command(self.allow_words()));
        Error::new(format_args!(
            "over MCP this needs the user's permission, which the user gives with: waitfold allow {command}"
        ))
        .of_kind(ErrorKind::Permission)
    }
}

/// The permissions that a user has granted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Permissions {
    /// Each allows the commands that start with its words.
    pub command: Vec<Vec<String>>,
    /// Likewise, as a squad's `verify`.
    pub verify: Vec<Vec<String>>,
    /// `host` or `host:port`.
    pub host: Vec<String>,
    /// Each allows reading, or connecting to, itself and all below it.
    pub path: Vec<PathBuf>,
    /// Each allows reading that one file.
    pub file: Vec<PathBuf>,
    /// Each allows connecting to that one socket.
    pub socket: Vec<PathBuf>,
    /// Each allows working in it and below it, and no reading.
    pub folder: Vec<PathBuf>,
    /// `host/owner/name`, or a host for all its repositories.
    pub repo: Vec<String>,
    pub env: Vec<String>,
}

impl Permissions {
    /// Allows what [`Need::describe`] says, and no more.
    pub fn grant(&mut self, need: &Need) {
        match need {
            Need::Command(argv) => self.command.push(argv.clone()),
            Need::Verify(argv) => self.verify.push(argv.clone()),
            Need::Host(host, port) => self.host.push(format!("{host}:{port}")),
            Need::Path(path) => self.file.push(path.clone()),
            Need::Socket(path) => self.socket.push(path.clone()),
            Need::Folder(path) => self.folder.push(path.clone()),
            Need::Repository(repo) => self.repo.push(repo.to_string()),
            Need::Env(name) => self.env.push(name.clone()),
        }
    }
}

/// Folders with their links resolved.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Places {
    pub home: Option<PathBuf>,
    pub project: Option<PathBuf>,
    /// The git folder that the project's worktrees share.
    #[serde(default)]
    pub git_folder: Option<PathBuf>,
    /// The project's other worktrees. They come and go, so each call finds them again.
    #[serde(default)]
    pub worktrees: Vec<PathBuf>,
    pub temporary: Vec<PathBuf>,
    pub job_logs: Option<PathBuf>,
    /// Further folders that an agent can write: the store's, and the main checkout of a worktree.
    pub also_writable: Vec<PathBuf>,
    /// The project's own repositories.
    pub remotes: Vec<Repo>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "there is one for each call")]
pub enum Policy {
    Open,
    Gated { places: Places, permissions: Permissions },
}

impl Policy {
    pub fn allows(&self, need: &Need) -> bool {
        let Self::Gated { places, permissions } = self else { return true };
        let covers = |starts: &[Vec<String>], argv: &[String]| {
            starts.iter().any(|start| !start.is_empty() && argv.starts_with(start))
        };
        let is_open = |path: &Path, roots: &[PathBuf]| {
            let is_resolved = !path.components().any(|part| part == Component::ParentDir);
            let is_granted = roots.iter().any(|root| root.is_absolute() && path.starts_with(root));
            is_resolved && (is_granted || places.hold(path))
        };
        match need {
            Need::Command(argv) => covers(&permissions.command, argv),
            Need::Verify(argv) => covers(&permissions.verify, argv),
            Need::Host(host, port) => {
                let with_port = format!("{host}:{port}");
                permissions
                    .host
                    .iter()
                    .any(|entry| entry.eq_ignore_ascii_case(host) || entry.eq_ignore_ascii_case(&with_port))
            }
            Need::Path(path) => permissions.file.contains(path) || is_open(path, &permissions.path),
            Need::Socket(path) => permissions.socket.contains(path) || is_open(path, &permissions.path),
            Need::Folder(path) => is_open(path, &permissions.folder),
            Need::Repository(repo) => {
                let names_it = |entry: &String| {
                    entry.eq_ignore_ascii_case(&repo.host) || entry.eq_ignore_ascii_case(&repo.to_string())
                };
                places.remotes.contains(repo) || permissions.repo.iter().any(names_it)
            }
            Need::Env(name) => permissions.env.contains(name),
        }
    }

    pub fn grant(&mut self, need: &Need) {
        if let Self::Gated { permissions, .. } = self {
            permissions.grant(need);
        }
    }

    pub fn check(&self, need: &Need) -> Result<(), Error> {
        if self.allows(need) { Ok(()) } else { Err(need.refusal()) }
    }
}

impl Places {
    /// Whether a sandboxed agent could have written the file at `path`.
    pub fn is_writable(&self, path: &Path) -> bool {
        let is_above_home = |root: &Path| self.home.as_ref().is_some_and(|home| home.starts_with(root));
        self.hold(path) || self.also_writable.iter().any(|root| path.starts_with(root) && !is_above_home(root))
    }

    fn hold(&self, path: &Path) -> bool {
        // A project that contains the home folder grants nothing, or it would open all of the user's files.
        let spares_home = |root: &Path| match &self.home {
            Some(home) if home.starts_with(root) => root != home && !path.starts_with(home),
            _ => true,
        };
        let is_project = |root: &&PathBuf| !self.home.as_ref().is_some_and(|home| home.starts_with(root));
        let roots =
            self.project.iter().chain(&self.worktrees).filter(is_project).chain(&self.temporary).chain(&self.job_logs);
        roots.filter(|root| root.parent().is_some()).any(|root| path.starts_with(root) && spares_home(root))
    }
}

/// Whether `host` is this machine by name alone. A DNS lookup is not trusted, since someone else could answer it.
pub fn is_loopback(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
    match host.parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

pub fn host_need(host: &str, port: u16) -> Option<Need> {
    (!is_loopback(host)).then(|| Need::Host(host.to_ascii_lowercase(), port))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::absolute;

    fn gated(project: &str, permissions: Permissions) -> Policy {
        let places = Places {
            home: Some("/home/ada".into()),
            project: Some(project.into()),
            temporary: vec!["/tmp".into()],
            job_logs: Some("/home/ada/.local/state/jobs".into()),
            ..Places::default()
        };
        Policy::Gated { places, permissions }
    }

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(Into::into).collect()
    }

    #[test]
    fn by_default_only_the_project_the_temporary_folder_and_job_logs_are_read() {
        let policy = gated("/home/ada/app", Permissions::default());
        let reads = |path: &str| policy.allows(&Need::Path(path.into()));
        assert!(["/home/ada/app/log", "/tmp/x", "/home/ada/.local/state/jobs/1"].into_iter().all(reads));
        assert!(!["/home/ada/app2/log", "/home/ada/.ssh/id", "/etc/passwd", "/tmp/../etc/x"].into_iter().any(reads));
        assert!(!policy.allows(&Need::Command(words("true"))) && !policy.allows(&Need::Env("HOME".into())));
    }

    #[test]
    fn the_home_folder_and_those_above_it_are_no_project() {
        for project in ["/home/ada", "/home", "/"] {
            let policy = gated(project, Permissions::default());
            assert!(!policy.allows(&Need::Path("/home/ada/.ssh/id".into())), "{project}");
            assert!(!policy.allows(&Need::Path("/home/bob/notes".into())), "{project}");
        }
    }

    #[test]
    fn only_names_of_this_machine_need_no_permission() {
        for host in ["localhost", "LOCALHOST.", "app.localhost", "127.0.0.1", "127.9.9.9", "[::1]", "::ffff:127.0.0.1"]
        {
            assert_eq!(host_need(host, 80), None, "{host}");
        }
        for host in ["example.test", "localhost.example.test", "127.0.0.1.example.test", "192.0.2.1", "[2001:db8::1]"] {
            assert!(!gated("/p", Permissions::default()).allows(&host_need(host, 80).unwrap()), "{host}");
        }
    }

    #[test]
    fn permission_covers_what_it_names_and_no_more() {
        let script = "/home/ada/app/check".replace('/', std::path::MAIN_SEPARATOR_STR);
        let permissions = Permissions {
            command: vec![words("cargo test"), vec![script], vec![]],
            host: vec!["a.test".into(), "b.test:8443".into()],
            ..Permissions::default()
        };
        let policy = gated("/home/ada/app", permissions);
        let runs = |cwd: &str, line| policy.allows(&Need::command(Path::new(cwd), &words(line)));
        assert!(runs("/tmp", "cargo test --quiet") && runs("/home/ada/app", "./check"));
        assert!(!runs("/tmp", "cargo run") && !runs("/tmp", "./cargo test") && !runs("/tmp", "./check"));
        let reaches = |host: &str, port| policy.allows(&Need::Host(host.into(), port));
        assert!(reaches("a.test", 1) && reaches("b.test", 8443));
        assert!(!reaches("b.test", 443) && !reaches("sub.a.test", 1));
    }

    #[test]
    fn a_grant_allows_the_need_that_was_shown_and_no_other() {
        let repo = |name| Need::Repository(Repo::parse(name, "forge.test").unwrap());
        let needs = [
            Need::Command(words("make")),
            Need::Verify(words("make")),
            Need::Env("make".into()),
            Need::Host("forge.test".into(), 443),
            Need::Host("forge.test".into(), 80),
            repo("o/a"),
            repo("o/b"),
            Need::Folder(absolute("/srv").into()),
            Need::Path(absolute("/srv").into()),
            Need::Path(absolute("/srv/notes").into()),
            Need::Socket(absolute("/srv/notes").into()),
        ];
        for granted in &needs {
            let mut policy = gated("/p", Permissions::default());
            policy.grant(granted);
            let allowed: Vec<_> = needs.iter().filter(|need| policy.allows(need)).collect();
            assert_eq!(allowed, [granted]);
        }
    }

    #[test]
    fn a_refusal_quotes_its_words_for_a_shell() {
        let refusal = Need::Command(vec!["sh".into(), "-c".into(), "x; $(y)\n".into()]).refusal().to_string();
        assert!(refusal.ends_with(r"waitfold allow command sh -c 'x; $(y)\n'"), "{refusal}");
    }
}
