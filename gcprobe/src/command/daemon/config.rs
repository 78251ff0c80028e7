//! The configuration file. Whatever is wrong with it is told with its line.

use std::{
    fs::File,
    io::Read,
    net::SocketAddr,
    ops::Range,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use clap::ValueEnum;
use hyper::http::uri::Authority;
use serde::Deserialize;
use toml::Spanned;

use super::{
    audience::Audience,
    watch::{Watch, WrittenWatch},
};
use crate::{
    command::options::{DEFAULT_BUDGET, parse_budget, parse_duration},
    session::{Section, Settings},
};

const LONGEST_FILE: u64 = 1 << 20;
const LEAST_SIZE: u64 = 100_000;
const DAY: Duration = Duration::from_secs(24 * 3600);

pub struct Config {
    pub fixed: Fixed,
    pub pages: Audience,
    pub hosts: Vec<String>,
    pub max_age: Duration,
    pub max_size: u64,
    pub split_after: Duration,
    pub watches: Vec<Watch>,
}

/// What a reload cannot change.
#[derive(Clone)]
pub struct Fixed {
    pub listen: SocketAddr,
    pub state_dir: PathBuf,
    budget: f64,
    collect: Vec<Section>,
}

pub type Text = Spanned<String>;

/// Where in the file, and what.
pub struct Fault(pub Range<usize>, pub String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    listen: Option<Text>,
    state_dir: Option<Text>,
    budget: Option<Text>,
    collect: Option<Spanned<Vec<Text>>>,
    #[serde(default)]
    pages: Audience,
    #[serde(default)]
    hosts: Vec<Text>,
    max_age: Option<Text>,
    max_size: Option<Text>,
    split_after: Option<Text>,
    #[serde(default)]
    watch: Vec<Spanned<WrittenWatch>>,
}

impl Config {
    /// `running` is what the daemon was started with, if this is a reload.
    pub fn read(path: &Path, running: Option<&Fixed>) -> Result<Self> {
        let mut text = String::new();
        File::open(path)
            .and_then(|file| file.take(LONGEST_FILE + 1).read_to_string(&mut text))
            .with_context(|| format!("cannot read {path:?} (give a TOML file in UTF-8 with --config)"))?;
        ensure!(text.len() as u64 <= LONGEST_FILE, "{path:?} is over 1 MiB; give another --config");
        Self::parse(&text, running).map_err(|Fault(span, cause)| {
            let line = 1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
            anyhow!("{}, line {line}: {cause}", path.display())
        })
    }

    fn parse(text: &str, running: Option<&Fixed>) -> Result<Self, Fault> {
        let written: Written = toml::from_str(text)
            .map_err(|error| Fault(error.span().unwrap_or_default(), error.message().into()))?;
        let fixed = Fixed::from(&written)?;
        running.map_or(Ok(()), |running| fixed.check_against(running, &written))?;
        let mut watches: Vec<Watch> = Vec::new();
        for entry in &written.watch {
            watches.push(Watch::new(entry, &watches)?);
        }
        Ok(Self {
            fixed,
            pages: written.pages,
            max_age: parsed("max_age", &written.max_age, parse_age)?.unwrap_or(30 * DAY),
            max_size: parsed("max_size", &written.max_size, parse_size)?.unwrap_or(2_000_000_000),
            split_after: parsed("split_after", &written.split_after, parse_age)?.unwrap_or(DAY / 24),
            hosts: written.hosts.iter().map(parse_host).collect::<Result<_, _>>()?,
            watches,
        })
    }
}

impl Fixed {
    fn from(written: &Written) -> Result<Self, Fault> {
        let address = |text: &str| {
            text.parse().map_err(|_| "give an IP address and a port, such as 127.0.0.1:9477".into())
        };
        let directory = |text: &str| match text.starts_with('/') {
            true => Ok(PathBuf::from(text)),
            false => Err("give a path that starts with /".into()),
        };
        let section = |text: &Text| {
            Section::from_str(text.get_ref(), false).map_err(|_| {
                Fault(text.span(), format!("collect has {:?}; choose from cpu, gc and alloc", text.get_ref()))
            })
        };
        let collect = match &written.collect {
            Some(list) if list.get_ref().is_empty() => {
                return Err(Fault(list.span(), "collect is empty; choose from cpu, gc and alloc".into()));
            }
            Some(list) => list.get_ref().iter().map(section).collect::<Result<Vec<_>, _>>()?,
            None => Section::value_variants().to_vec(),
        };
        Ok(Self {
            listen: parsed("listen", &written.listen, address)?.unwrap_or(([127, 0, 0, 1], 9477).into()),
            state_dir: parsed("state_dir", &written.state_dir, directory)?
                .unwrap_or("/var/lib/gcprobe".into()),
            budget: parsed("budget", &written.budget, parse_budget)?.unwrap_or(DEFAULT_BUDGET),
            collect: Section::value_variants().iter().copied().filter(|one| collect.contains(one)).collect(),
        })
    }

    fn check_against(&self, running: &Self, written: &Written) -> Result<(), Fault> {
        let span = |text: &Option<Text>| text.as_ref().map(Spanned::span);
        let keys = [
            ("listen", self.listen == running.listen, span(&written.listen)),
            ("state_dir", self.state_dir == running.state_dir, span(&written.state_dir)),
            ("budget", self.budget == running.budget, span(&written.budget)),
            ("collect", self.collect == running.collect, written.collect.as_ref().map(Spanned::span)),
        ];
        keys.into_iter().find(|(_, is_same, _)| !is_same).map_or(Ok(()), |(key, _, span)| {
            Err(Fault(span.unwrap_or_default(), format!("a reload cannot change {key}; restart the daemon")))
        })
    }

    pub fn settings(&self) -> Settings {
        Settings::collecting(self.collect.clone(), Some(self.budget))
    }
}

pub fn parsed<T>(
    key: &str,
    written: &Option<Text>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, Fault> {
    let fault = |text: &Text, remedy| Fault(text.span(), format!("{key} is {:?}: {remedy}", text.get_ref()));
    written.as_ref().map(|text| parse(text.get_ref()).map_err(|remedy| fault(text, remedy))).transpose()
}

/// A bare `30` would be seconds, and remove every run of somebody who meant days.
fn parse_age(text: &str) -> Result<Duration, String> {
    (parse_duration(text).ok().filter(|_| text.parse::<f64>().is_err()))
        .ok_or_else(|| "give a time with its unit, up to a year, such as 30days, 12h or 90s".into())
}

fn parse_host(text: &Text) -> Result<String, Fault> {
    let name = text.get_ref();
    match name.parse::<Authority>() {
        Ok(authority) if authority.host() == name && !name.contains('*') => Ok(name.clone()),
        _ => {
            Err(Fault(text.span(), format!("hosts has {name:?}; give a bare name, such as box.example.com")))
        }
    }
}

fn parse_size(text: &str) -> Result<u64, String> {
    (text.parse().ok().map(|ByteSize(bytes)| bytes).filter(|&bytes| bytes >= LEAST_SIZE))
        .ok_or_else(|| "give a size of at least 100kB, such as 500MB or 2GiB".into())
}
