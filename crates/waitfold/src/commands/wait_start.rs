//! What `waitfold wait` runs: the jobs of `--start` before the wait, and the command after it.

use std::ffi::OsString;

use serde_json::Value;
use waitfold_core::{Result, redact, sentence};
use waitfold_engine::jobs::run::{self, Started};
use waitfold_engine::jobs::{self, control};
use waitfold_sys::helper::{self, Tether};
use waitfold_sys::platform::relay::{self, Exit};
use waitfold_sys::programs;

use super::Context;
use crate::output;

/// The field in which a condition from `--start` holds its command, until [`Services::plan`] takes it out.
pub const START_FIELD: &str = "argv";

struct Service {
    id: String,
    name: String,
    argv: Vec<String>,
    /// Nothing until it has been started.
    tether: Option<Tether>,
}

/// The jobs that must stay alive during a wait. They end with this process, however that ends, unless they are released.
#[derive(Default)]
pub struct Services(Vec<Service>);

impl Services {
    /// Turns each condition that has a command into one on the job that will run it.
    pub fn plan(conditions: &mut [Value]) -> Self {
        let plan_one = |condition: &mut Value| {
            let fields = condition.as_object_mut().filter(|fields| fields["kind"] == "job")?;
            let argv: Vec<String> = serde_json::from_value(fields.shift_remove(START_FIELD)?).ok()?;
            let name = fields.entry("label").or_insert(redact::program(&argv).into()).as_str()?.to_owned();
            let id = run::new_id();
            fields.insert("name".into(), id.clone().into());
            fields.insert("running".into(), true.into());
            Some(Service { id, name, argv, tether: None })
        };
        Self(conditions.iter_mut().filter_map(plan_one).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A program that cannot be run is no error here: its job fails, and its card says why.
    pub fn start(&mut self, context: &Context) -> Result<()> {
        for service in &mut self.0 {
            let mut wrapper = super::run::detached_wrapper(context, Some(&service.name))?;
            wrapper.args(["--tethered", "--id", &service.id, "--"]).args(&service.argv);
            let (Started { .. }, tether) = helper::start_tethered(wrapper, &service.name)?;
            service.tether = Some(tether);
        }
        Ok(())
    }

    pub fn release(self) {
        self.0.into_iter().filter_map(|service| service.tether).for_each(Tether::release);
    }

    /// Tells of each job that has ended by itself, since that is the likely cause of a command's failure.
    pub fn warn_of_crashes(&self, context: &Context) {
        for service in &self.0 {
            let found = jobs::by_id(&context.app.store, &service.id).ok().flatten();
            if let Some(end) = found.and_then(|found| found.job.end) {
                let code = sentence::exit_code(end.exit_code);
                output::warn(format_args!("job {} exited {code} while the command ran:", service.name));
                output::print_stderr(&output::printable_lines(&end.output));
            }
        }
    }

    /// Returns once they have ended, so that the next command finds their ports free.
    pub fn stop(self, context: &Context) {
        let mut started = Vec::new();
        for service in &self.0 {
            started.extend(jobs::by_id(&context.app.store, &service.id).unwrap_or_else(|error| {
                output::warn(error);
                None
            }));
        }
        for error in control::kill_each(&context.app, started, control::KILL_GRACE).into_iter().filter_map(Result::err)
        {
            output::warn(error);
        }
    }
}

/// Runs the command that follows `--`, with our input, output and signals.
pub fn run_command(argv: &[OsString], context: &Context) -> Exit {
    let mut command = programs::command(&argv[0], &context.app.env);
    command.args(&argv[1..]);
    relay::run(command, relay::Options::default(), drop)
}
