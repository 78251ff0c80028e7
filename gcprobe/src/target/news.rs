//! The kernel's word of processes that start or change, through its process events connector.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use rustix::{
    io::Errno,
    net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink},
};

/// From `linux/connector.h` and `linux/cn_proc.h`.
const PROCESS_EVENTS: u32 = 1;
const LISTEN: u32 = 1;
const ANSWER: u32 = 0;
const FORK: u32 = 1;
const EXEC: u32 = 2;
const UID: u32 = 4;
const COMM: u32 = 0x200;

/// A message in words: four of netlink, five of the connector, then the kind, a CPU, a time and the details.
type Message = [u32; 19];
const KIND: usize = 9;
const DETAILS: usize = 13;

const MOST_AT_ONCE: usize = 4096;

pub enum News {
    Forked(i32),
    Executed(i32),
    /// It has another user or name.
    Changed(i32),
    /// Some news was dropped.
    Missed,
}

pub struct Newsfeed(OwnedFd);

impl Newsfeed {
    /// Fails outside the machine's outermost namespaces.
    pub fn open() -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket =
            net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, flags, Some(netlink::CONNECTOR))?;
        net::bind(&socket, &netlink::SocketAddrNetlink::new(0, PROCESS_EVENTS))?;
        let request: [u32; 10] = [40, libc::NLMSG_DONE as u32, 0, 0, PROCESS_EVENTS, 1, 0, 0, 4, LISTEN];
        net::send(&socket, bytemuck::bytes_of(&request), SendFlags::empty())?;
        let feed = Self(socket);
        // The kernel answers before `send` returns, or ignores the request.
        let mut messages = std::iter::from_fn(|| feed.receive().ok()).take(MOST_AT_ONCE);
        match messages.find(|message| message[KIND] == ANSWER).map(|message| message[DETAILS]) {
            Some(0) => Ok(feed),
            Some(error) => Err(io::Error::from_raw_os_error(error as i32)),
            None => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    fn receive(&self) -> Result<Message, Errno> {
        let mut message = Message::default();
        net::recv(&self.0, bytemuck::bytes_of_mut(&mut message), RecvFlags::empty())?;
        Ok(message)
    }

    /// Says whether that was all.
    pub fn read(&self, mut take: impl FnMut(News)) -> bool {
        for _ in 0..MOST_AT_ONCE {
            let message = match self.receive() {
                Ok(message) => message,
                Err(Errno::NOBUFS) => {
                    take(News::Missed);
                    continue;
                }
                Err(_) => return true,
            };
            let [thread, process, new_thread, new_process] =
                [0, 1, 2, 3].map(|at| message[DETAILS + at] as i32);
            match message[KIND] {
                FORK if new_thread == new_process => take(News::Forked(new_process)),
                EXEC => take(News::Executed(process)),
                UID | COMM if thread == process => take(News::Changed(process)),
                _ => {}
            }
        }
        false
    }
}

impl AsFd for Newsfeed {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
