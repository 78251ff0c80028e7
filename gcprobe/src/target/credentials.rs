//! Acting with an ordinary user's rights instead of root's.

use std::{env, ffi::CString, io, process::Command, thread};

use anyhow::{Context, Result};
use nix::unistd::{self, User};
use rustix::{
    process::{Gid, Uid},
    thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid},
};

#[derive(Clone, Debug)]
pub struct Credentials {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

impl Credentials {
    /// Runs `work` on a thread that has these effective ids. The user cannot signal that thread.
    pub fn act<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        let as_user = || {
            self.take_groups()?;
            set_thread_res_gid(None, Gid::from_raw(self.gid), None)?;
            set_thread_res_uid(None, Uid::from_raw(self.uid), None)?;
            work()
        };
        thread::scope(|scope| scope.spawn(as_user).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// For good, and for a process with one thread.
    pub(super) fn assume(&self) -> io::Result<()> {
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        self.take_groups()?;
        set_thread_res_gid(gid, gid, gid)?;
        Ok(set_thread_res_uid(uid, uid, uid)?)
    }

    fn take_groups(&self) -> io::Result<()> {
        Ok(set_thread_groups(&self.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?)
    }
}

/// The user who ran `sudo gcprobe`.
pub struct Invoker {
    pub credentials: Credentials,
    pub account: Option<User>,
}

impl Invoker {
    pub(super) fn set_environment(&self, command: &mut Command) {
        if let Some(account) = &self.account {
            command.env("HOME", &account.dir).env("USER", &account.name).env("LOGNAME", &account.name);
        }
    }

    /// `None` when gcprobe was not started through sudo by an ordinary user.
    pub fn find() -> Result<Option<Self>> {
        let Some(uid) = id_from("SUDO_UID")?.filter(|&uid| uid != 0 && unistd::geteuid().is_root()) else {
            return Ok(None);
        };
        let account = User::from_uid(uid.into())?;
        let gid = id_from("SUDO_GID")?
            .or(account.as_ref().map(|user| user.gid.into()))
            .context("SUDO_UID is set but SUDO_GID is not; set both or neither")?;
        let groups = match &account {
            Some(user) => groups_of(user, gid)?,
            None => vec![gid],
        };
        Ok(Some(Self { credentials: Credentials { uid, gid, groups }, account }))
    }
}

/// With `gid` as the first.
pub fn groups_of(user: &User, gid: u32) -> Result<Vec<u32>> {
    let groups = unistd::getgrouplist(&CString::new(user.name.as_str())?, gid.into())?;
    Ok(groups.into_iter().map(Into::into).collect())
}

fn id_from(variable: &str) -> Result<Option<u32>> {
    let Ok(text) = env::var(variable) else { return Ok(None) };
    // The highest number means "leave unchanged" to the kernel, which would keep root's rights.
    let id = text.parse().ok().filter(|&id| id != u32::MAX);
    id.map(Some).with_context(|| format!("{variable} is {text:?}, which is not an id; unset it or use sudo"))
}
