//! Finds out whether a probe of `await` is the program that its name says.

use std::path::{Path, PathBuf};

use waitfold_core::awaiting::allowlist::{self, CODING_TOOLS};
use waitfold_core::error::ensure;
use waitfold_core::{Error, Result};
use waitfold_sys::{Env, paths, platform, programs};

/// Refuses `argv` unless it only reads. Returns it with a program path that cannot be swapped during the wait.
pub fn admit(argv: &[String], env: &Env) -> Result<Vec<String>> {
    allowlist::judge(argv, &|program| installed(program, env).map(drop))?;
    let program = installed(&argv[0], env)?;
    if programs::find(&argv[0], &env.cwd, env).as_ref() == Some(&program) {
        return Ok(argv.into());
    }
    Ok([&[program.to_string_lossy().into()], &argv[1..]].concat())
}

/// The installed program of that name, if it is the one that `program` would run.
fn installed(program: &str, env: &Env) -> Result<PathBuf> {
    let name = Path::new(program).file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let mut folders: Vec<PathBuf> = platform::PROGRAM_FOLDERS.iter().map(Into::into).collect();
    if CODING_TOOLS.contains(&name) {
        let beside_us = std::env::current_exe().ok().and_then(|path| path.parent().map(Into::into));
        let cargo = env.path("CARGO_HOME").or_else(|| Some(env.home().ok()?.join(".cargo")));
        folders.extend(beside_us.into_iter().chain(cargo.map(|cargo| cargo.join("bin"))));
    }
    let mut copies = folders.iter().filter_map(|folder| platform::program_at(folder.join(name), env));
    let Some(found) = programs::find(program, &env.cwd, env) else {
        let missing = || Error::new(format_args!("there is no program {program:?} to run"));
        return copies.next().filter(|_| program == name).ok_or_else(missing);
    };
    let same: Vec<_> = copies.filter(|copy| paths::real(copy) == paths::real(&found)).collect();
    ensure(!same.is_empty(), "", format_args!("{} is not the installed {name}", found.display()))?;
    Ok(if same.contains(&found) { found } else { same[0].clone() })
}
