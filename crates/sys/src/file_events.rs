//! File events for paths that may not exist yet. One system watcher serves the whole process.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use notify::event::ModifyKind;
use notify::{Config, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use crate::platform::{self, Stamp};
use crate::trace::Trace;
use crate::{lock, paths};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Content,
    /// What was watched appeared, went or was replaced, so its notice must be armed again.
    Moved,
}

pub type Listener = Arc<dyn Fn(Change) + Send + Sync>;

const AUDIT_EVERY: Duration = Duration::from_secs(1);

/// Held while watches are added or removed. The event thread never takes it, since those calls wait for that thread.
static WATCHER: Mutex<Option<RecommendedWatcher>> = Mutex::new(None);
static TABLE: Mutex<Table> = Mutex::new(Table { routes: BTreeMap::new(), folders: BTreeMap::new(), audited_at: None });

struct Table {
    routes: BTreeMap<PathBuf, Vec<Listener>>,
    folders: BTreeMap<PathBuf, Watched>,
    audited_at: Option<Instant>,
}

#[derive(Default)]
struct Watched {
    users: usize,
    /// Which folder the watch is on. Unset if it has to be placed, again or for the first time.
    identity: Option<u64>,
    misses_events: bool,
}

impl Table {
    fn announce(&mut self, path: &Path, change: Change) {
        let from = (Bound::Included(path), Bound::Unbounded);
        if change == Change::Moved {
            let below = self.folders.range_mut::<Path, _>(from).take_while(|(folder, _)| folder.starts_with(path));
            below.for_each(|(_, watched)| watched.identity = None);
            // A folder changes when its entries do.
            let of_parent = path.parent().and_then(|parent| self.routes.get(parent));
            of_parent.into_iter().flatten().for_each(|listener| listener(Change::Content));
        }
        let is_affected = |route: &Path| if change == Change::Moved { route.starts_with(path) } else { route == path };
        let affected = self.routes.range::<Path, _>(from).take_while(|(route, _)| is_affected(route));
        affected.flat_map(|(_, listeners)| listeners).for_each(|listener| listener(change));
    }
}

fn on_event(event: notify::Result<notify::Event>) {
    let mut table = lock(&TABLE);
    let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
        return table.announce(Path::new(""), Change::Moved);
    };
    let change = match event.kind {
        EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_)) | EventKind::Access(_) => Change::Content,
        _ => Change::Moved,
    };
    event.paths.iter().for_each(|path| table.announce(path, change));
}

/// Finds watched folders that were swapped by a rename further up, which raises no event in them.
pub fn audit() {
    let mut table = lock(&TABLE);
    if table.audited_at.is_some_and(|at| at.elapsed() < AUDIT_EVERY) {
        return;
    }
    table.audited_at = Some(Instant::now());
    let is_swapped = |(folder, watched): &(&PathBuf, &Watched)| {
        watched.identity.is_some_and(|known| identity(folder) != Some(known))
    };
    let swapped: Vec<_> = table.folders.iter().filter(is_swapped).map(|(folder, _)| folder.clone()).collect();
    swapped.iter().for_each(|folder| table.announce(folder, Change::Moved));
}

fn identity(folder: &Path) -> Option<u64> {
    Stamp::at(folder).ok().map(|stamp| stamp.identity)
}

/// Tells a listener of changes at one path, and at each link that leads to it.
pub struct PathWatch {
    pub path: PathBuf,
    listener: Listener,
    routes: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

impl PathWatch {
    pub fn new(path: PathBuf, listener: Listener) -> Self {
        // Wrap the listener in a new `Arc`, whose address identifies this watch in a route.
        Self { path, listener: Arc::new(move |change| listener(change)), routes: Vec::new(), folders: Vec::new() }
    }

    /// Places or renews the watch. If it says `false`, changes may come unannounced, and the owner has to poll.
    pub fn arm(&mut self) -> bool {
        let mut resolution = paths::resolve(&self.path);
        // More of the path may appear while the watch is placed, and that event is lost. So repeat until the path is
        // stable.
        for _ in 0..64 {
            let paths::Resolution { real, folder, links } = &resolution;
            let holders = links.iter().chain((real == folder).then_some(real)).filter_map(|path| path.parent());
            let folders = holders.chain([folder.as_path()]).map(Into::into).collect();
            let is_reliable = self.replace(links.iter().chain([real]).cloned().collect(), folders);
            let is_complete = links.is_empty() && real.parent() == Some(folder);
            let earlier = std::mem::take(&mut resolution);
            if is_complete && is_reliable {
                return true;
            }
            resolution = paths::resolve(&self.path);
            if (&earlier.real, &earlier.folder) == (&resolution.real, &resolution.folder) {
                return is_reliable;
            }
        }
        false
    }

    /// Listens at `routes` through watches on `folders`, in place of what it had. Says whether events will arrive.
    fn replace(&mut self, routes: Vec<PathBuf>, folders: Vec<PathBuf>) -> bool {
        let mut watcher = lock(&WATCHER);
        let mut table = lock(&TABLE);
        for route in std::mem::replace(&mut self.routes, routes) {
            let listeners = table.routes.entry(route.clone()).or_default();
            listeners.retain(|listener| !Arc::ptr_eq(listener, &self.listener));
            if listeners.is_empty() {
                table.routes.remove(&route);
            }
        }
        self.routes.iter().for_each(|route| table.routes.entry(route.clone()).or_default().push(self.listener.clone()));
        folders.iter().for_each(|folder| table.folders.entry(folder.clone()).or_default().users += 1);
        let mut unused = std::mem::replace(&mut self.folders, folders);
        unused.retain(|folder| {
            let watched = table.folders.entry(folder.clone()).or_default();
            watched.users -= 1;
            watched.users == 0 && table.folders.remove(folder).is_some()
        });
        drop(table);
        for folder in unused {
            if let Some(watcher) = watcher.as_mut() {
                watcher.unwatch(&folder).or_trace("stop watching a folder");
            }
        }
        self.folders.iter().filter(|folder| !place_watch(&mut watcher, folder)).count() == 0
    }
}

/// Says whether events will arrive from `folder`.
fn place_watch(watcher: &mut Option<RecommendedWatcher>, folder: &Path) -> bool {
    let update = |change: &dyn Fn(&mut Watched)| lock(&TABLE).folders.get_mut(folder).map(change);
    if let Some(watched) = lock(&TABLE).folders.get(folder).filter(|watched| watched.identity.is_some()) {
        return !watched.misses_events;
    }
    let (identity, misses_events) = (identity(folder), platform::misses_events(folder));
    update(&|watched| (watched.identity, watched.misses_events) = (identity, misses_events));
    if !platform::uses_file_events() {
        return false;
    }
    if watcher.is_none() {
        // Leave out opens and reads, which we cause ourselves. Keep a writer's close, which is when a lock is released.
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        *watcher = RecommendedWatcher::new(on_event, Config::default().with_event_kinds(kinds))
            .or_trace("start the file watcher");
    }
    let is_placed = watcher.as_mut().is_some_and(|watcher| watcher.watch(folder, RecursiveMode::NonRecursive).is_ok());
    if !is_placed {
        update(&|watched| watched.identity = None);
    }
    is_placed && !misses_events
}

impl Drop for PathWatch {
    fn drop(&mut self) {
        self.replace(Vec::new(), Vec::new());
    }
}
