//! `gcprobe --pid P` and `gcprobe -- CMD`.

use anyhow::{Result, bail};

use super::{
    options::ProfileOptions,
    output::Output,
    run::{self, Destination},
};
use crate::{
    profile::{Listener, Report, StackKind},
    session::Section,
    view::Format,
};

struct ReportFile<'a> {
    options: &'a ProfileOptions,
    output: Output,
}

/// Returns the exit status.
pub fn run(options: &ProfileOptions) -> Result<u8> {
    let settings = options.settings();
    let needed = options.view.stacks.map(|kind| match kind {
        StackKind::Cpu => (Section::Cpu, "cpu"),
        StackKind::Alloc => (Section::Alloc, "alloc"),
        StackKind::Triggers => (Section::Gc, "gc"),
    });
    if let Some((_, name)) = needed.filter(|(section, _)| !settings.sections.contains(section)) {
        bail!("those --stacks would not be measured; add {name} to --collect");
    }
    run::run(&options.run, &settings, |invoker| {
        Ok(ReportFile {
            options,
            output: Output::open(options.run.output.as_deref(), invoker)?.for_view(&options.view)?,
        })
    })
}

impl Destination for ReportFile<'_> {
    fn owns_stdout(&self) -> bool {
        self.options.view.format != Format::Text && self.options.run.output.is_none()
    }

    fn is_live(&self) -> bool {
        false
    }

    fn listeners(&mut self) -> Result<Vec<Box<dyn Listener>>> {
        Ok(Vec::new())
    }

    fn finish(self, report: &Report) -> Result<()> {
        self.output.write_report(&self.options.view, report)
    }
}
