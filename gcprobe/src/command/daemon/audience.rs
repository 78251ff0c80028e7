//! Who may see the pages of targets and runs.

use std::net::SocketAddr;

use nix::unistd::{User, getegid};
use procfs::net::{tcp, tcp6};
use serde::Deserialize;

use crate::target::credentials::{Invoker, groups_of};

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Audience {
    Nobody,
    /// Root, the members of the daemon's group, and the user who has started it through sudo.
    #[default]
    Group,
    Local,
    Anyone,
}

/// The two ends of a connection.
#[derive(Clone, Copy)]
pub struct Ends {
    pub client: SocketAddr,
    pub server: SocketAddr,
}

impl Audience {
    /// This may block.
    pub fn includes(self, ends: Ends) -> bool {
        match self {
            Self::Nobody => false,
            Self::Group => ends.local_user().is_some_and(is_trusted),
            Self::Local => ends.client.ip().to_canonical().is_loopback(),
            Self::Anyone => true,
        }
    }
}

impl Ends {
    /// The owner of the client's socket, if that is on loopback.
    fn local_user(self) -> Option<u32> {
        let plain = |address: SocketAddr| (address.ip().to_canonical(), address.port());
        let wanted = Some([self.client, self.server].map(plain)).filter(|[(ip, _), _]| ip.is_loopback())?;
        // A socket that its process has closed has no inode, and is listed as root's.
        ([tcp, tcp6].into_iter().flat_map(|list| list().unwrap_or_default()))
            .find(|socket| {
                socket.inode != 0 && [socket.local_address, socket.remote_address].map(plain) == wanted
            })
            .map(|socket| socket.uid)
    }
}

fn is_trusted(uid: u32) -> bool {
    let is_member =
        |user: User| groups_of(&user, user.gid.into()).is_ok_and(|all| all.contains(&getegid().into()));
    uid == 0
        || Invoker::find().ok().flatten().is_some_and(|invoker| invoker.credentials.uid == uid)
        || User::from_uid(uid.into()).ok().flatten().is_some_and(is_member)
}
