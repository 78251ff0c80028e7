//! Where a report goes. It is opened before the run, and changed only when the report is ready.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, BufWriter, IsTerminal, Write},
    os::unix::fs::fchown,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::say;
use crate::{profile::Report, target::credentials::Invoker, view::View};

pub enum Output {
    Stdout,
    File { file: File, path: PathBuf, is_placeholder: bool },
}

impl Output {
    pub fn open(path: Option<&Path>, invoker: Option<&Invoker>) -> Result<Self> {
        path.map_or(Ok(Self::Stdout), |path| Self::open_for("--output", path, invoker))
    }

    pub fn open_for(option: &str, path: &Path, invoker: Option<&Invoker>) -> Result<Self> {
        let create = || OpenOptions::new().write(true).create_new(true).open(path).map(|file| (file, true));
        let open = || match create() {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Ok((OpenOptions::new().write(true).open(path)?, false))
            }
            created => created,
        };
        let opened = match invoker.map(|invoker| &invoker.credentials) {
            None => open(),
            // Root's rights serve to make a new file, but never to overwrite one.
            Some(user) => user.act(open).or_else(|refusal| {
                let (file, is_new) = create().map_err(|_| refusal)?;
                fchown(&file, Some(user.uid), Some(user.gid))?;
                Ok((file, is_new))
            }),
        };
        let (file, is_placeholder) =
            opened.with_context(|| format!("cannot write to {path:?} (choose another {option})"))?;
        Ok(Self::File { file, path: path.into(), is_placeholder })
    }

    /// Refuses, before the run, what could not be written after it.
    pub fn for_view(self, view: &View) -> Result<Self> {
        let is_terminal = match &self {
            Self::Stdout => io::stdout().is_terminal(),
            Self::File { file, .. } => file.is_terminal(),
        };
        ensure!(
            !(is_terminal && view.format.is_binary()),
            "that format is binary and would garble the terminal; give --output FILE, or a pipe"
        );
        ensure!(
            view.stacks.is_none() || view.format.holds_one_kind_of_stacks(),
            "--stacks is for a format that holds one kind of them; add --format folded, svg or pprof"
        );
        Ok(self)
    }

    pub fn write_report(self, view: &View, report: &Report) -> Result<()> {
        view.remarks(report)?.iter().for_each(|remark| say(remark));
        self.write(|sink| view.write(sink, report))
    }

    pub fn write(
        mut self,
        write: impl FnOnce(&mut BufWriter<&mut dyn Write>) -> io::Result<()>,
    ) -> Result<()> {
        let to = |sink: &mut dyn Write| -> io::Result<()> {
            let mut buffered = BufWriter::new(sink);
            write(&mut buffered).and_then(|()| buffered.flush())
        };
        match &mut self {
            Self::Stdout => match to(&mut io::stdout().lock()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                written => written.context("cannot write to standard output"),
            },
            Self::File { file, path, is_placeholder } => {
                *is_placeholder = false;
                let emptied = file
                    .metadata()
                    .and_then(|metadata| if metadata.is_file() { file.set_len(0) } else { Ok(()) });
                emptied.and_then(|()| to(file)).with_context(|| format!("cannot write to {path:?}"))
            }
        }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Self::File { path, is_placeholder: true, .. } = self {
            let _ = fs::remove_file(path);
        }
    }
}
