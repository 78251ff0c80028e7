//! `--start-when FILE%TEXT`.

use std::{
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::PathBuf,
    str::FromStr,
};

use anyhow::{Context, Result, ensure};

use crate::target::open_at_once;

const CHUNK: usize = 1 << 16;

#[derive(Clone)]
pub struct StartWhen {
    pub file: PathBuf,
    pub text: String,
    /// The inode that was searched, up to where, and the bytes just before there.
    searched: (u64, u64, Vec<u8>),
}

impl FromStr for StartWhen {
    type Err = &'static str;

    fn from_str(argument: &str) -> Result<Self, Self::Err> {
        let parts = argument.split_once('%').filter(|(file, text)| !file.is_empty() && !text.is_empty());
        let (file, text) =
            parts.ok_or("give a file and a text with % between them, such as app.log%started")?;
        Ok(Self { file: file.into(), text: text.into(), searched: Default::default() })
    }
}

impl StartWhen {
    /// Searches what has been added since the last call. The file need not exist yet.
    pub fn has_appeared(&mut self) -> Result<bool> {
        self.search().with_context(|| format!("cannot search {:?} for --start-when", self.file))
    }

    fn search(&mut self) -> Result<bool> {
        let file = match open_at_once(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            file => file?,
        };
        let metadata = file.metadata()?;
        ensure!(metadata.is_file(), "it is not a plain file; name a file that the program writes to");
        let (inode, end, tail) = &mut self.searched;
        let mut buffer = vec![0; CHUNK + self.text.len()];
        let mut position = *end - tail.len() as u64;
        // A file that was replaced or rewritten is searched from its start.
        let before = &mut buffer[..tail.len()];
        if *inode != metadata.ino() || file.read_exact_at(before, position).is_err() || before != tail {
            position = 0;
        }
        loop {
            let read = file.read_at(&mut buffer, position)?;
            if memchr::memmem::find(&buffer[..read], self.text.as_bytes()).is_some() {
                return Ok(true);
            }
            if read < buffer.len() {
                // The last chunk is searched again next time, for a text that is being written now.
                self.searched = (metadata.ino(), position + read as u64, buffer[..read].to_vec());
                return Ok(false);
            }
            position += CHUNK as u64;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn finds_text_that_arrives_in_pieces_or_in_a_rewritten_file() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("log");
        let wait = || format!("{}%100% warm", path.display()).parse::<StartWhen>().unwrap();
        let padding = "x".repeat(3 * CHUNK - 2);
        for last in [format!("{padding}100% warm\r\n"), format!("100% warm{}", "y".repeat(4 * CHUNK))] {
            let mut wait = wait();
            let _ = fs::remove_file(&path);
            assert!(!wait.has_appeared().unwrap());
            fs::write(&path, format!("{padding}100% w")).unwrap();
            assert!(!wait.has_appeared().unwrap());
            fs::write(&path, last).unwrap();
            assert!(wait.has_appeared().unwrap());
        }
    }
}
