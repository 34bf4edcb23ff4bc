//! Runs git so that nothing which an agent can write makes it run code.
//!
//! All that reads or writes files uses a repository of our own, which borrows the user's objects and nothing else. It
//! reads no config and has no hooks, and its attributes turn every conversion off, so a tree is the files' own bytes.
//! A worktree's `.git` is never read. The user's repository is only asked for names, and no lock is taken in it.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use waitfold_core::error::{Context, ensure};
use waitfold_core::{Error, Result, matcher, text};
use waitfold_sys::{Env, platform, programs};

pub const REPOSITORY_MODE: &str = "160000";
/// The oldest git with `merge-tree --write-tree`. Still older ones misread the settings that keep them from running
/// code.
const OLDEST: (u32, u32) = (2, 38);
const RAW_BYTES: &str = "* -text -filter -ident !eol !working-tree-encoding !diff !merge\n";
const SETTINGS: [&str; 4] =
    ["core.fsmonitor=false", "core.hooksPath=/dev/null", "merge.directoryRenames=false", "apply.whitespace=nowarn"];
const VARIABLES: [(&str, &str); 9] = [
    ("LC_ALL", "C"),
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", "none"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_DEFAULT_REF_FORMAT", "files"),
    ("GIT_AUTHOR_NAME", "waitfold"),
    ("GIT_AUTHOR_EMAIL", "squad@waitfold.invalid"),
    ("GIT_COMMITTER_NAME", "waitfold"),
    ("GIT_COMMITTER_EMAIL", "squad@waitfold.invalid"),
];

/// A file that holds `bytes`, for a program's input. Unlike a pipe, it cannot be cut short by our death.
pub fn input_file(bytes: &[u8]) -> io::Result<fs::File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes).and_then(|()| file.rewind()).map(|()| file)
}

/// The entries of output that `-z` separates.
pub fn entries(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|entry| !entry.is_empty())
}

/// A relative path as git writes it, which is with `/` on every system.
pub fn name_of(path: &Path) -> Vec<u8> {
    path.iter().map(OsStr::as_encoded_bytes).collect::<Vec<_>>().join(&b'/')
}

/// One run of git.
pub struct Call<'a> {
    command: Command,
    verb: &'a str,
    folder: &'a Path,
    input: &'a [u8],
}

impl<'a> Call<'a> {
    pub fn arg(mut self, word: impl AsRef<OsStr>) -> Self {
        self.command.arg(word);
        self
    }

    pub fn input(self, input: &'a [u8]) -> Self {
        Self { input, ..self }
    }

    /// Runs git in `folder`, whose links must already be resolved.
    pub fn within(self, folder: &'a Path) -> Self {
        Self { folder, ..self }
    }

    /// Works on the files in `folder`, which is a real path.
    pub fn on(mut self, folder: &'a Path, index: &Path) -> Self {
        self.command.env("GIT_WORK_TREE", ".").env("GIT_INDEX_FILE", index);
        self.within(folder)
    }

    fn spawn(&mut self) -> Result<std::process::Child> {
        let entered = platform::pin_folder(&mut self.command, self.folder);
        let (real, _pin) = entered.context(|| format!("cannot enter {}", self.folder.display()))?;
        ensure(real == self.folder, "", format_args!("{} has been replaced by a link", self.folder.display()))?;
        let input = if self.input.is_empty() { Ok(Stdio::null()) } else { input_file(self.input).map(Into::into) };
        let spawned = input.and_then(|input| self.command.stdin(input).stdout(Stdio::piped()).spawn());
        spawned.context(|| "cannot run git")
    }

    /// Runs git and returns its output, whatever the exit code.
    pub fn attempt(mut self) -> Result<Output> {
        self.command.stderr(Stdio::piped());
        self.spawn()?.wait_with_output().context(|| "cannot run git")
    }

    pub fn bytes(self) -> Result<Vec<u8>> {
        let verb = self.verb;
        let output = self.attempt()?;
        if output.status.success() { Ok(output.stdout) } else { Err(failure(verb, &output)) }
    }

    pub fn line(self) -> Result<String> {
        self.bytes().map(|bytes| text::decode(&bytes).trim_end_matches('\n').into())
    }

    /// The first `count` bytes of its output.
    pub fn start(mut self, count: usize) -> Result<Vec<u8>> {
        self.command.stderr(Stdio::null());
        let mut child = self.spawn()?;
        let mut bytes = Vec::new();
        let read = child.stdout.take().map_or(Ok(0), |output| output.take(count as u64).read_to_end(&mut bytes));
        child.wait().and(read).context(|| "cannot run git").map(|_| bytes)
    }
}

pub fn failure(verb: &str, output: &Output) -> Error {
    let said = matcher::last_lines(&output.stderr, 3, 400).replace('\n', "; ");
    Error::new(format_args!("git {verb} failed: {}", if said.is_empty() { output.status.to_string() } else { said }))
}

/// The user's repository.
pub struct UserRepo {
    program: PathBuf,
    env: Env,
    pub checkout: PathBuf,
    git_folder: PathBuf,
    object_format: String,
}

impl UserRepo {
    /// Refuses a git that is too old.
    pub fn find(env: &Env, checkout: &Path) -> Result<Self> {
        let program = programs::find("git", &env.cwd, env).ok_or_else(|| Error::new("git is not installed"))?;
        let (git_folder, object_format) = Default::default();
        let user_repo = Self { program, env: env.clone(), checkout: checkout.into(), git_folder, object_format };
        user_repo.check_version()?;
        let said = user_repo.ask("rev-parse --path-format=absolute --git-common-dir --show-object-format").line()?;
        let (folder, format) = said.rsplit_once('\n').ok_or_else(|| Error::new("git rev-parse gave no answer"))?;
        Ok(Self { git_folder: folder.into(), object_format: format.into(), ..user_repo })
    }

    fn check_version(&self) -> Result<()> {
        let said = self.call_without_config("version", &self.checkout).line()?;
        let mut numbers = said.split([' ', '.']).filter_map(|word| word.parse().ok());
        let is_recent = numbers.next().zip(numbers.next()) >= Some(OLDEST);
        let (major, minor) = OLDEST;
        let program = self.program.display();
        let said = text::head(&said, 80);
        ensure(is_recent, "", format_args!("squads need git {major}.{minor} or later, and {program} is {said}"))
    }

    /// `words` is split at spaces, so it must hold no outside input.
    fn call<'a>(&self, words: &'a str, folder: &'a Path) -> Call<'a> {
        let mut command = Command::new(&self.program);
        let kept = ["PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"];
        command
            .env_clear()
            .envs(
                kept.iter()
                    .chain(waitfold_sys::platform::ESSENTIAL_VARIABLES)
                    .filter_map(|name| Some((name, self.env.var(name)?))),
            )
            .envs(VARIABLES);
        programs::restrict_path(&mut command, &self.env);
        command.args(SETTINGS.into_iter().flat_map(|setting| ["-c", setting])).args(words.split(' '));
        Call { command, verb: words.split(' ').next().unwrap_or_default(), folder, input: &[] }
    }

    fn call_without_config<'a>(&self, words: &'a str, folder: &'a Path) -> Call<'a> {
        let mut call = self.call(words, folder);
        call.command.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]);
        call
    }

    /// A git command in the user's repository. It must not write or read file contents, which could run a configured
    /// filter.
    pub fn ask<'a>(&'a self, words: &'a str) -> Call<'a> {
        let mut call = self.call(words, &self.checkout);
        call.command.env("GIT_WORK_TREE", ".");
        call
    }

    /// Makes the empty repository `git_folder`, which borrows the objects of the user's repository and of `alternates`.
    pub fn init(&self, git_folder: &Path, is_bare: bool, alternates: &[&Path]) -> Result<()> {
        let cannot = || format!("cannot make {}", git_folder.display());
        fs::create_dir_all(git_folder.join("info")).context(cannot)?;
        let words = if is_bare { "init --quiet --template= --bare" } else { "init --quiet --template=" };
        let folder = git_folder.parent().filter(|_| !is_bare).unwrap_or(git_folder);
        self.call_without_config(words, folder).arg(format!("--object-format={}", self.object_format)).bytes()?;
        let alternates =
            alternates.iter().copied().chain([self.git_folder.as_path()]).filter(|alternate| alternate.exists());
        let listed: String = alternates.map(|alternate| format!("{}\n", alternate.join("objects").display())).collect();
        let write = || -> io::Result<()> {
            fs::write(git_folder.join("objects/info/alternates"), listed)?;
            fs::write(git_folder.join("info/attributes"), RAW_BYTES)?;
            for name in ["info/exclude", "shallow"] {
                if let Ok(mut theirs) = platform::open_regular(&self.git_folder.join(name)) {
                    io::copy(&mut theirs, &mut fs::File::create(git_folder.join(name))?)?;
                }
            }
            Ok(())
        };
        write().context(cannot)
    }
}

/// A repository of our own.
pub struct Git {
    pub user_repo: UserRepo,
    pub folder: PathBuf,
}

impl Git {
    pub fn create(user_repo: UserRepo, folder: PathBuf, alternates: &[&Path]) -> Result<Self> {
        user_repo.init(&folder, true, alternates).map(|()| Self { user_repo, folder })
    }

    pub fn call<'a>(&'a self, words: &'a str) -> Call<'a> {
        let mut call = self.user_repo.call_without_config(words, &self.folder);
        call.command.env("GIT_DIR", &self.folder);
        // On macOS git would change the Unicode form of the names that it finds, and they must stay as on the disk.
        call.command.envs([
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", "core.precomposeUnicode"),
            ("GIT_CONFIG_VALUE_0", "false"),
        ]);
        call
    }

    pub fn index(&self, name: &str) -> PathBuf {
        self.folder.join(format!("index-{name}"))
    }
}
