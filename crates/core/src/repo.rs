//! Repositories on GitHub, and those that a checkout's remotes name.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use url::Url;

pub const GITHUB: &str = "github.com";

/// In lower case, and safe to put in a URL as it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Repo {
    pub host: String,
    /// `owner/name`.
    pub path: String,
}

impl Repo {
    /// Reads `owner/name`, `host/owner/name` or a clone URL.
    pub fn parse(text: &str, default_host: &str) -> Option<Self> {
        let text = text.trim();
        if text.contains("://") {
            let url = Url::parse(text).ok()?;
            return Self::new(url.host_str()?, url.path());
        }
        match (text.split_once(':'), text.split_once('/')?) {
            (Some((login, path)), _) => Self::new(login.rsplit('@').next()?, path),
            (None, (host, path)) if path.trim_end_matches('/').contains('/') => Self::new(host, path),
            (None, _) => Self::new(default_host, text),
        }
    }

    fn new(host: &str, path: &str) -> Option<Self> {
        let host = host.to_ascii_lowercase();
        let path = path.trim_matches('/').to_ascii_lowercase();
        let path = path.strip_suffix(".git").unwrap_or(&path);
        let (owner, name) = path.split_once('/')?;
        let is_plain = |part: &str| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            part.len() <= 255 && part.chars().all(is_allowed) && part.chars().any(|c| c != '.')
        };
        let host = if matches!(host.as_str(), "ssh.github.com" | "www.github.com") { GITHUB } else { &host };
        ([host, owner, name].into_iter().all(is_plain) && !host.starts_with('-'))
            .then(|| Self { host: host.into(), path: path.into() })
    }

    /// Whether the user, and not just a repository's config, chose this host. gh may send it a token.
    pub fn is_on_known_host(&self, gh_host: Option<&str>) -> bool {
        self.host == GITHUB || gh_host.is_some_and(|host| host.eq_ignore_ascii_case(&self.host))
    }
}

impl Display for Repo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.path)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Remote {
    /// Absent for a repository that `gh repo set-default` chose and that no remote points at.
    pub name: Option<String>,
    pub repo: Repo,
}

/// The remotes in the text of a git config file that could be on GitHub.
pub fn remotes(config: &str) -> Vec<Remote> {
    let Config { urls, chosen } = Config::parse(config);
    let remote = |(name, url): (&str, &str)| Some(Remote { name: Some(name.into()), repo: Repo::parse(url, GITHUB)? });
    let mut remotes: Vec<_> = urls.into_iter().filter_map(remote).collect();
    // The value is `base` for the remote's own repository, or else names another on the remote's host.
    if let Some((name, value)) = chosen
        && let Some(remote) = remotes.iter().find(|remote| remote.name.as_deref() == Some(name))
        && let Some(other) = Repo::parse(value, GITHUB)
    {
        let repo = Repo { host: remote.repo.host.clone(), path: other.path };
        remotes.insert(0, Remote { name: None, repo });
    }
    remotes
}

/// Starts a repository's name that is not a path.
pub const REMOTE_PREFIX: &str = "git:";

/// `git:HOST/PATH` of the first remote, whatever protocol, login and port it is reached by.
pub fn remote_name(config: &str) -> Option<String> {
    Config::parse(config).urls.into_iter().find_map(|(_, url)| {
        let Repo { host, path } = Repo::parse(url, GITHUB).or_else(|| {
            let url = if url.contains("://") { url.into() } else { format!("ssh://{}", url.replacen(':', "/", 1)) };
            let url = Url::parse(&url.to_ascii_lowercase()).ok()?;
            Some(Repo {
                host: url.host_str()?.into(),
                path: url.path().trim_matches('/').trim_end_matches(".git").into(),
            })
        })?;
        Some(format!("{REMOTE_PREFIX}{host}/{path}"))
    })
}

struct Config<'a> {
    /// Each remote's name and URL, in gh's order: the one chosen with `gh repo set-default`, then `upstream`, `github` and
    /// `origin`.
    urls: Vec<(&'a str, &'a str)>,
    /// The chosen remote's name, and its `gh-resolved`.
    chosen: Option<(&'a str, &'a str)>,
}

impl<'a> Config<'a> {
    fn parse(config: &'a str) -> Self {
        let mut found = Vec::new();
        let mut section = None;
        let mut chosen = None;
        for mut line in config.lines().map(str::trim) {
            if let Some((header, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
                let named = header.split_once([' ', '\t', '.']).filter(|(kind, _)| kind.eq_ignore_ascii_case("remote"));
                section = named.map(|(_, name)| name.trim().trim_matches('"'));
                line = rest;
            }
            let setting = line.split(['#', ';']).next().and_then(|setting| setting.split_once('='));
            let (Some(name), Some((key, value))) = (section, setting) else { continue };
            match key.trim().to_ascii_lowercase().as_str() {
                // With no colon, it is a path on this machine.
                "url" | "pushurl" if value.contains(':') => found.push((name, value.trim().trim_matches('"'))),
                "gh-resolved" => chosen = Some((name, value.trim().trim_matches('"'))),
                _ => {}
            }
        }
        let order = [chosen.map(|(name, _)| name), Some("upstream"), Some("github"), Some("origin")];
        found.sort_by_key(|(remote, _)| order.iter().position(|name| *name == Some(remote)).unwrap_or(order.len()));
        Self { urls: found, chosen }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_way_to_clone_gives_one_name_with_no_secret() {
        let name = |url: &str| super::remote_name(&format!("[remote \"origin\"]\nurl = {url}"));
        for path in ["acme/app", "acme/team/app", "app"] {
            for url in ["git@Git.Example:{}.git", "https://ci:s3cret@git.example/{}/", "ssh://git@git.example:22/{}"] {
                assert_eq!(name(&url.replace("{}", path)), Some(format!("git:git.example/{path}")), "{url}");
            }
        }
        assert_eq!((name("/srv/app.git"), name("file:///srv/app.git")), (None, None));
    }
}
