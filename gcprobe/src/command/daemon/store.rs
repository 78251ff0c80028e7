//! The files in `state_dir`. Only those whose names gcprobe could have given are listed, read or removed.

use std::{
    collections::BTreeMap,
    fmt::{self, Display},
    fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use nix::unistd::geteuid;

use super::watch::is_name;

pub const RECORDING: &str = "gcprobe";
pub const REPORT: &str = "json";
/// A report while it is written.
pub const DRAFT: &str = "part";

/// `20270102T191617.250Z-orders-1314`: the start, the watch and the pid. They sort by their start.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunId(String);

const TIME_SHAPE: &str = "00000000T000000.000Z-";

impl RunId {
    pub fn new(watch: &str, pid: i32) -> Self {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string().replace(['-', ':'], "");
        Self(format!("{time}-{watch}-{pid}"))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (time, rest) = text.split_at_checked(TIME_SHAPE.len())?;
        let (watch, pid) = rest.rsplit_once('-')?;
        let has_time = time.replace(|character: char| character.is_ascii_digit(), "0") == TIME_SHAPE;
        (has_time && is_name(watch) && pid.parse::<u32>().is_ok()).then(|| Self(text.into()))
    }

    /// In UTC.
    pub fn started(&self) -> String {
        let part = |start: usize| &self.0[start..start + 2];
        format!("{}-{}-{} {}:{}:{}", &self.0[..4], part(4), part(6), part(9), part(11), part(13))
    }

    pub fn watch_and_pid(&self) -> (&str, &str) {
        self.0[TIME_SHAPE.len()..].rsplit_once('-').unwrap_or_default()
    }
}

impl Display for RunId {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        output.write_str(&self.0)
    }
}

/// All the files of one run.
#[derive(Clone, Copy)]
pub struct Kept {
    bytes: u64,
    written: SystemTime,
}

pub struct Store {
    directory: PathBuf,
    _lock: File,
}

impl Store {
    pub fn open(directory: &Path) -> Result<Self> {
        let made = DirBuilder::new().recursive(true).mode(0o750).create(directory);
        let lock = made
            .and_then(|()| Ok(rustix::fs::access(directory, rustix::fs::Access::WRITE_OK)?))
            .and_then(|()| File::open(directory))
            .with_context(|| format!("cannot write to {directory:?} (choose another state_dir)"))?;
        lock.try_lock()
            .with_context(|| format!("another daemon uses {directory:?} (choose another state_dir)"))?;
        Ok(Self { directory: directory.into(), _lock: lock })
    }

    pub fn path(&self, run: &RunId, extension: &str) -> PathBuf {
        self.directory.join(format!("{run}.{extension}"))
    }

    pub fn create(&self, run: &RunId, extension: &str) -> io::Result<File> {
        let file =
            OpenOptions::new().write(true).create_new(true).mode(0o600).open(self.path(run, extension))?;
        // Whatever the umask is.
        file.set_permissions(Permissions::from_mode(0o640)).map(|()| file)
    }

    pub fn read(&self, run: &RunId, extension: &str) -> io::Result<File> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = OpenOptions::new().read(true).custom_flags(flags).open(self.path(run, extension))?;
        let metadata = file.metadata()?;
        // Whoever may write to the directory could link a file of root's into it.
        if is_own(&metadata) && metadata.nlink() <= 1 {
            Ok(file)
        } else {
            Err(io::ErrorKind::NotFound.into())
        }
    }

    pub fn runs(&self) -> BTreeMap<RunId, Kept> {
        let describe = |entry: fs::DirEntry| {
            let name = entry.file_name();
            let (stem, extension) = name.to_str()?.rsplit_once('.')?;
            let run = RunId::parse(stem).filter(|_| [RECORDING, REPORT, DRAFT].contains(&extension))?;
            let metadata = entry.metadata().ok().filter(is_own)?;
            Some((run, metadata.len(), metadata.modified().ok()?))
        };
        let mut runs = BTreeMap::new();
        for (run, bytes, written) in
            fs::read_dir(&self.directory).into_iter().flatten().flatten().filter_map(describe)
        {
            let kept = runs.entry(run).or_insert(Kept { bytes: 0, written });
            *kept = Kept { bytes: kept.bytes + bytes, written: kept.written.max(written) };
        }
        runs
    }

    /// Removes whole runs, those that ended first, and gives the size of the rest.
    pub fn rotate(
        &self,
        max_age: Duration,
        max_size: u64,
        is_open: impl Fn(&RunId) -> bool,
    ) -> io::Result<u64> {
        let mut runs: Vec<_> = self.runs().into_iter().collect();
        runs.sort_by_key(|(_, kept)| kept.written);
        let mut bytes: u64 = runs.iter().map(|(_, kept)| kept.bytes).sum();
        for (run, kept) in runs.iter().filter(|(run, _)| !is_open(run)) {
            if bytes <= max_size && !kept.written.elapsed().is_ok_and(|age| age > max_age) {
                break;
            }
            for extension in [REPORT, DRAFT, RECORDING] {
                match fs::remove_file(self.path(run, extension)) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    removed => removed?,
                }
            }
            bytes -= kept.bytes;
        }
        Ok(bytes)
    }
}

fn is_own(file: &Metadata) -> bool {
    file.is_file() && file.uid() == geteuid().as_raw()
}
