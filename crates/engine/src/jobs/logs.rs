//! A second look at a job's output.

use std::io::{self, Write};
use std::sync::Arc;

use waitfold_core::error::Context;
use waitfold_core::jobs::State;
use waitfold_core::jobs::line_filter::LineFilter;
use waitfold_core::{Error, Result};
use waitfold_store::Store;
use waitfold_wait::{App, reactor};

use super::output::Reader;
use super::{EndWatch, Found};

/// Passes on the lines that a filter picks.
struct Filtered<'a, W> {
    filter: &'a mut LineFilter,
    sink: W,
}

impl<W: Write> Filtered<'_, W> {
    fn pass(&mut self, step: impl FnOnce(&mut LineFilter, &mut Vec<u8>)) -> io::Result<()> {
        let mut shown = Vec::new();
        step(self.filter, &mut shown);
        self.sink.write_all(&shown)
    }
}

impl<W: Write> Write for Filtered<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pass(|filter, shown| filter.feed(bytes, shown)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

enum Output<'a> {
    Log(Reader),
    /// The job ran on another machine, or its log has been removed. This much is in its record.
    Excerpt(&'a str),
}

fn cannot_read(found: &Found) -> impl Fn() -> String {
    || format!("cannot read the log of job {}", found.job.id)
}

fn open<'a>(store: &Store, found: &'a Found) -> Result<Output<'a>> {
    match (Reader::of(store, &found.job), &found.job.end) {
        (Err(cause), Some(end)) if cause.kind() == io::ErrorKind::NotFound => Ok(Output::Excerpt(&end.output)),
        (opened, _) => opened.map(Output::Log).context(cannot_read(found)),
    }
}

/// The digest of all that the job has printed, however it has fared.
pub fn errors(store: &Store, found: &Found) -> Result<String> {
    if let Some(end) = found.job.end.as_ref().filter(|end| end.exit_code != 0 && end.bytes > 0) {
        return Ok(end.output.clone());
    }
    Ok(match open(store, found)? {
        Output::Log(reader) => reader.summary(true).1,
        Output::Excerpt(excerpt) => excerpt.into(),
    })
}

/// Copies the lines that `filter` picks to `sink`: those there are, and with `follows` the rest as they come.
pub fn copy(app: &Arc<App>, found: &Found, filter: &mut LineFilter, follows: bool, sink: impl Write) -> Result<()> {
    if follows && found.job.native.is_some() && found.state == State::Running {
        return Err(Error::new(format_args!("job {} is the host's own, and cannot be followed", found.job.id)));
    }
    let mut sink = Filtered { filter, sink };
    match open(&app.store, found)? {
        Output::Excerpt(excerpt) => writeln!(sink, "{excerpt}").context(cannot_read(found))?,
        Output::Log(mut reader) => {
            reader.copy_new(&mut sink).context(cannot_read(found))?;
            if follows && found.job.native.is_none() {
                sink.pass(LineFilter::release).context(cannot_read(found))?;
                follow(app, found, reader, &mut sink)?;
            }
        }
    }
    sink.pass(LineFilter::finish).context(cannot_read(found))
}

fn follow(app: &Arc<App>, found: &Found, reader: Reader, sink: &mut dyn Write) -> Result<()> {
    let path = super::log_path(&app.store, &found.job.id)?;
    let mut watch = EndWatch::default();
    let mut position = reader.position;
    let mut kept = Some(reader);
    reactor::run(app, Arc::default(), |look| {
        look.on_change(&path);
        // Read the state before the output, so that everything printed before the job's end is copied.
        let is_running = watch.look(&found.job.id, look).map(|found| found.state == State::Running);
        let mut reader =
            kept.take().map_or_else(|| Reader::of(&app.store, &found.job), Ok).context(cannot_read(found))?;
        reader.position = position;
        reader.copy_new(sink).context(cannot_read(found))?;
        position = reader.position;
        kept = reader.can_stay_open().then_some(reader);
        Ok((!is_running?).then_some(()))
    })
    .map(drop)
}
