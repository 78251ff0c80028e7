//! A `[[watch]]` entry, and the processes that it selects.

use nix::unistd::User;
use regex_lite::Regex;
use serde::Deserialize;
use toml::Spanned;

use super::config::{Fault, Text, parsed};
use crate::{event::Name, target::candidate::Candidate};

const LONGEST_NAME: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenWatch {
    name: Option<Text>,
    command: Option<Text>,
    unit: Option<Text>,
    cgroup: Option<Text>,
    user: Option<Spanned<WrittenUser>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "user must be a name in quotes, or an id")]
enum WrittenUser {
    Id(u32),
    Name(String),
}

/// A process must meet all that is given.
pub struct Watch {
    pub name: Name,
    command: Option<Regex>,
    /// A unit is a cgroup of that name.
    cgroups: Vec<Regex>,
    uid: Option<u32>,
}

impl Watch {
    pub fn new(entry: &Spanned<WrittenWatch>, earlier: &[Self]) -> Result<Self, Fault> {
        let (written, fault) = (entry.get_ref(), |cause: &str| Fault(entry.span(), cause.into()));
        let name = parsed("name", &written.name, |name| match is_name(name) {
            false => {
                Err(format!("use up to {LONGEST_NAME} ASCII letters, digits, dots, dashes and underscores"))
            }
            true if earlier.iter().any(|watch| &*watch.name == name) => {
                Err("an earlier watch has that name".into())
            }
            true => Ok(Name::from(name)),
        })?;
        let user = written.user.as_ref().map(|user| match user.get_ref() {
            WrittenUser::Id(id) => Text::new(user.span(), id.to_string()),
            WrittenUser::Name(name) => Text::new(user.span(), name.clone()),
        });
        let cgroups =
            [parsed("unit", &written.unit, parse_unit)?, parsed("cgroup", &written.cgroup, parse_cgroup)?];
        let watch = Self {
            name: name.ok_or_else(|| fault("this watch has no name; give it one"))?,
            command: parsed("command", &written.command, parse_command)?,
            cgroups: cgroups.into_iter().flatten().collect(),
            uid: parsed("user", &user, parse_user)?,
        };
        if watch.command.is_none() && watch.cgroups.is_empty() && watch.uid.is_none() {
            return Err(fault("this watch selects nothing; give it a command, unit, cgroup or user"));
        }
        Ok(watch)
    }

    pub fn selects(&self, process: &Candidate) -> bool {
        self.command.as_ref().is_none_or(|pattern| pattern.is_match(process.command_line()))
            && self.cgroups.iter().all(|pattern| process.cgroups().any(|path| pattern.is_match(path)))
            && self.uid.is_none_or(|uid| process.effective_uid() == Some(uid))
    }
}

/// It becomes part of file names and of addresses.
pub fn is_name(name: &str) -> bool {
    (1..=LONGEST_NAME).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
}

fn parse_command(text: &str) -> Result<Regex, String> {
    let pattern = Regex::new(text).map_err(|error| format!("that is no regular expression: {error}"))?;
    match ["", "\u{1}"].iter().all(|anything| pattern.is_match(anything)) {
        true => Err("that matches every process; give a part of the command line".into()),
        false => Ok(pattern),
    }
}

fn parse_unit(text: &str) -> Result<Regex, String> {
    if text.trim_matches('*').is_empty() || text.contains(['/', ' ']) {
        return Err("give a unit's name, such as orders.service or bench@*".into());
    }
    let has_type = [".service", ".scope", ".slice", ".socket"].iter().any(|kind| text.ends_with(kind));
    cgroup_pattern("/", text, if has_type { "" } else { r"\.service" })
}

fn parse_cgroup(text: &str) -> Result<Regex, String> {
    let path = text.strip_prefix("/sys/fs/cgroup").unwrap_or(text).trim_end_matches('/');
    if !path.starts_with('/') {
        return Err(
            "give a path below the root, as in /proc/PID/cgroup, such as /system.slice/docker-*".into()
        );
    }
    cgroup_pattern("^", path, "")
}

/// Matches the cgroup and those below it. A `*` stands for any text within one name.
fn cgroup_pattern(before: &str, glob: &str, after: &str) -> Result<Regex, String> {
    let middle = glob.split('*').map(regex_lite::escape).collect::<Vec<_>>().join("[^/]*");
    Regex::new(&format!("{before}{middle}{after}(/|$)")).map_err(|error| error.to_string())
}

fn parse_user(text: &str) -> Result<u32, String> {
    (text.parse().ok().or_else(|| Some(User::from_name(text).ok()??.uid.as_raw())))
        .ok_or_else(|| "there is no such user; give an id for one that only a container knows".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_a_whole_name_at_any_depth() {
        let selects = |unit, path| parse_unit(unit).unwrap().is_match(path);
        assert!(selects("orders", "/system.slice/orders.service"));
        assert!(selects("orders.service", "/system.slice/orders.service/payload"));
        assert!(selects("bench@*", "/system.slice/system-bench.slice/bench@7.service"));
        assert!(!selects("orders", "/system.slice/back-orders.service"));
        assert!(!selects("orders", "/system.slice/orders.service.old"));
    }

    #[test]
    fn a_cgroup_takes_in_those_below_it() {
        let selects = |cgroup, path| parse_cgroup(cgroup).unwrap().is_match(path);
        assert!(selects("/bench/", "/bench") && selects("/sys/fs/cgroup/bench", "/bench/one"));
        assert!(selects("/system.slice/docker-*", "/system.slice/docker-1f.scope"));
        assert!(!selects("/bench", "/benchmark") && !selects("/bench", "/other/bench"));
        assert!(parse_cgroup("/").is_err() && parse_cgroup("bench").is_err());
    }
}
