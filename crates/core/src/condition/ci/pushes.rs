//! Which worktree an agent means by `HEAD`. Its host reports one folder, though its commands may run in another.

use std::path::Path;

/// A worktree, as `git worktree list --porcelain` tells of it.
struct Worktree<'a> {
    top: &'a Path,
    head: &'a str,
    branch: Option<&'a str>,
}

impl<'a> Worktree<'a> {
    fn parse(lines: &'a str) -> Option<Self> {
        let field = |name| lines.lines().find_map(|line| line.strip_prefix(name));
        Some(Self { top: Path::new(field("worktree ")?), head: field("HEAD ")?, branch: field("branch refs/heads/") })
    }

    /// The second of its last push. Each line of `pushes` is like `ID origin/topic@{1700000000}`.
    fn pushed_at(&self, pushes: &str) -> Option<i64> {
        let time_of = |line: &str| {
            let (id, entry) = line.split_once(' ')?;
            let (name, time) = entry.strip_suffix('}')?.rsplit_once("@{")?;
            let branch = name.strip_prefix("refs/remotes/").unwrap_or(name).split_once('/')?.1;
            time.parse::<i64>().ok().filter(|_| id == self.head || Some(branch) == self.branch)
        };
        pushes.lines().filter_map(time_of).max()
    }
}

/// The worktree that has been pushed from since the second `since`, if it is likelier to be meant than the one at `own`.
/// A host reports a linked worktree only for an agent that was put there, so a push of its own settles that.
pub fn likelier_worktree<'a>(own: &Path, worktrees: &'a str, pushes: &str, since: i64) -> Option<&'a Path> {
    let all: Vec<_> = worktrees.split("\n\n").filter_map(Worktree::parse).collect();
    let place = all.iter().position(|worktree| worktree.top == own)?;
    let pushed_at = |worktree: &Worktree<'_>| worktree.pushed_at(pushes).filter(|at| *at >= since);
    let own_push = pushed_at(&all[place]);
    if own_push.is_some() && place > 0 {
        return None;
    }
    let others = all.iter().filter(|other| other.head != all[place].head);
    let (at, top) = others.filter_map(|other| Some((pushed_at(other)?, other.top))).max()?;
    (Some(at) >= own_push).then_some(top)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_push_of_the_session_shows_which_worktree_is_meant() {
        let list = "worktree /a\nHEAD 1\nbranch refs/heads/main\n\nworktree /b\nHEAD 2\nbranch refs/heads/fix/b";
        for (own, pushes, expected) in [
            ("/a", "2 origin/other@{20}", Some("/b")),
            ("/a", "0 origin/fix/b@{20}\n1 origin/main@{15}", Some("/b")),
            ("/a", "1 origin/main@{25}\n2 origin/fix/b@{20}", None),
            ("/a", "2 origin/fix/b@{9}", None),
            ("/b", "1 origin/main@{25}\n2 origin/fix/b@{20}", None),
            ("/b", "1 origin/main@{25}", Some("/a")),
        ] {
            assert_eq!(likelier_worktree(Path::new(own), list, pushes, 10), expected.map(Path::new), "{own} {pushes}");
        }
    }
}
