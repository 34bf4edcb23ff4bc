//! Reads the patches that a run has saved in its checkout.

use std::path::Path;

use waitfold_core::error::{Context, ensure};
use waitfold_core::{Error, Result};
use waitfold_sys::platform::Access;
use waitfold_wait::App;

use super::squad_folder::{SquadFolder, in_run};
use super::{PATCH, PATCH_BYTES, UNVERIFIED, collector};
use crate::model::run::{Run, State};

pub struct Patch {
    /// Its name in the run's folder.
    pub name: String,
    pub bytes: Vec<u8>,
}

/// The checkout comes from the call, since an agent can write the run's record.
pub(crate) fn check_checkout(run: &Run, checkout: &Path) -> Result<()> {
    ensure(run.checkout == checkout, "options.cwd", format_args!("must be in {}", run.checkout.display()))
}

/// The merged work, which must be as the supervisor saved it.
pub(crate) fn merged(run: &Run, squad_folder: &SquadFolder) -> Result<Patch> {
    // A run can be cancelled or lost just after it has saved its final patch.
    let is_final = run.state == State::Done || squad_folder.open(&in_run(&run.id, PATCH))?.is_some();
    let name = if is_final { PATCH } else { UNVERIFIED };
    let path = in_run(&run.id, name);
    let bytes = squad_folder.read(&path, PATCH_BYTES)?.filter(|bytes| Some(super::digest(bytes)) == run.digest);
    let altered = || Error::new(format_args!("{} has been altered or removed", squad_folder.path(&path).display()));
    Ok(Patch { name: name.into(), bytes: bytes.ok_or_else(altered)? })
}

/// The merged work if there is any, and else each task's.
pub fn of(app: &App, id: &str, checkout: &Path) -> Result<Vec<Patch>> {
    // This saves the work of a run that is lost.
    super::status(app, id, 0)?;
    let run = super::find(&app.store, id)?.run;
    check_checkout(&run, checkout)?;
    let squad_folder = SquadFolder::of(checkout);
    if run.digest.is_some() {
        return Ok(vec![merged(&run, &squad_folder)?]);
    }
    let folder = in_run(id, "");
    let mut names = match squad_folder.folder(&folder, Access::Read).and_then(|folder| folder.names()) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Vec::new(),
        names => names.context(|| format!("cannot read {}", squad_folder.path(&folder).display()))?,
    };
    // In a store of format 1, the unverified patch has no digest.
    if names.iter().any(|name| name == UNVERIFIED) {
        names = vec![UNVERIFIED.into()];
    } else {
        names.retain(|name| collector::is_patch_of_a_task(name));
        names.sort();
    }
    let mut patches = Vec::new();
    for name in names {
        patches.extend(squad_folder.read(&in_run(id, &name), PATCH_BYTES)?.map(|bytes| Patch { name, bytes }));
    }
    Ok(patches)
}
