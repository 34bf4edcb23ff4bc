//! From a path to its room.

use std::path::{Path, PathBuf};

use waitfold_core::rooms::Room;
use waitfold_core::{Result, text};
use waitfold_sys::paths;
use waitfold_sys::trace::Trace;
use waitfold_wait::App;

use super::RoomLog;

const MARKERS: [&str; 6] = ["CLAUDE.md", "AGENTS.md", "package.json", "pyproject.toml", "Cargo.toml", "go.mod"];

/// A folder that has a room, or could have one.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub path: PathBuf,
    pub key: String,
}

/// The key of the room at `folder` in the workspace that is called `root`. All who share a room must arrive at the same one.
fn key(root: &str, folder: &Path) -> String {
    let whole: PathBuf = Path::new(root).join(folder).components().collect();
    format!("{:014x}", text::fingerprint(whole.as_os_str().as_encoded_bytes()))
}

/// The folders whose rooms would cover one path: the path itself and those above it in the workspace.
pub(crate) struct Ancestors {
    /// The top of this worktree, or of the workspace.
    pub checkout: PathBuf,
    /// From the path itself up to the workspace's root. In a linked worktree, they are those of the main one.
    pub places: Vec<Place>,
}

impl Ancestors {
    pub fn of(app: &App, path: &Path) -> Self {
        let mut folder = paths::real(path);
        if folder.is_file() {
            folder.pop();
        }
        let repository = paths::repository(&folder);
        let name = repository.as_ref().map(|repository| app.store.name_of(repository));
        let (checkout, root) = match repository {
            Some(repository) => (repository.checkout, repository.shared),
            None => {
                // A marker in the home folder would join all its projects in one room.
                let home =
                    app.env.home().or_trace("find the home folder").map(|home| paths::real(&home)).unwrap_or_default();
                let mut below_home = folder.ancestors().take_while(|above| *above != home);
                let marked = below_home.find(|above| MARKERS.iter().any(|name| above.join(name).exists()));
                let root = marked.unwrap_or(&folder).to_owned();
                (root.clone(), root)
            }
        };
        let name = name.unwrap_or_else(|| root.to_string_lossy().into());
        let place = |inner: &Path| Place { path: root.join(inner).components().collect(), key: key(&name, inner) };
        let places = folder.strip_prefix(&checkout).unwrap_or(Path::new("")).ancestors().map(place).collect();
        Self { checkout, places }
    }

    pub fn root(&self) -> &Place {
        &self.places[self.places.len() - 1]
    }

    /// The rooms that exist, the deepest first.
    pub fn rooms(&self, app: &App) -> Result<Vec<(&Place, Room)>> {
        let mut rooms = Vec::new();
        for place in &self.places {
            if let Some(room) = RoomLog::new(&app.store, &place.key).load()? {
                rooms.push((place, room));
            }
        }
        Ok(rooms)
    }

    /// The deepest room that `agent` is in, else the deepest.
    pub fn room_of(&self, app: &App, agent: &str) -> Result<Option<(&Place, Room)>> {
        Ok(self.rooms(app)?.into_iter().min_by_key(|(_, room)| room.member(agent).is_none()))
    }

    /// As `room_of`, or where a room would be created.
    pub fn place_of(&self, app: &App, agent: &str) -> Result<&Place> {
        if self.places.len() == 1 {
            return Ok(self.root());
        }
        Ok(self.room_of(app, agent)?.map_or(self.root(), |(place, _)| place))
    }
}
