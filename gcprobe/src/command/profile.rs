//! `gcprobe --pid P` and `gcprobe -- CMD`.

use anyhow::Result;

use super::{
    options::ProfileOptions,
    output::Output,
    run::{self, Destination},
};
use crate::{
    profile::{Listener, Report},
    view::{self, Format},
};

struct ReportFile<'a> {
    options: &'a ProfileOptions,
    output: Output,
}

/// Returns the exit status.
pub fn run(options: &ProfileOptions) -> Result<u8> {
    run::run(&options.run, &options.settings(), |invoker| {
        Ok(ReportFile { options, output: Output::open(options.run.output.as_deref(), invoker)? })
    })
}

impl Destination for ReportFile<'_> {
    fn owns_stdout(&self) -> bool {
        self.options.format != Format::Text && self.options.run.output.is_none()
    }

    fn is_live(&self) -> bool {
        false
    }

    fn listeners(&mut self) -> Result<Vec<Box<dyn Listener>>> {
        Ok(Vec::new())
    }

    fn finish(self, report: &Report) -> Result<()> {
        self.output.write(|sink| view::write(sink, report, self.options.format, self.options.top as usize))
    }
}
