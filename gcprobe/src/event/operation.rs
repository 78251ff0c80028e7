//! What can be asked of an allocator.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Malloc,
    Calloc,
    Realloc,
    Free,
    PosixMemalign,
    AlignedAlloc,
    Memalign,
    Valloc,
    Pvalloc,
    New,
    RegisterAddress,
    UnregisterAddress,
}

impl Operation {
    /// By id.
    pub const ALL: [Self; 12] = [
        Self::Malloc,
        Self::Calloc,
        Self::Realloc,
        Self::Free,
        Self::PosixMemalign,
        Self::AlignedAlloc,
        Self::Memalign,
        Self::Valloc,
        Self::Pvalloc,
        Self::New,
        Self::RegisterAddress,
        Self::UnregisterAddress,
    ];

    pub fn from_id(id: u8) -> Option<Self> {
        Self::ALL.get(usize::from(id) % gcprobe_common::MAX_OPERATIONS).copied()
    }

    pub fn bit(self) -> u64 {
        1 << self as u8
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Malloc => "malloc",
            Self::Calloc => "calloc",
            Self::Realloc => "realloc",
            Self::Free => "free",
            Self::PosixMemalign => "posix_memalign",
            Self::AlignedAlloc => "aligned_alloc",
            Self::Memalign => "memalign",
            Self::Valloc => "valloc",
            Self::Pvalloc => "pvalloc",
            Self::New => "new",
            Self::RegisterAddress => "register_address",
            Self::UnregisterAddress => "unregister_address",
        }
    }

    /// The operations that this one hands over to for some arguments only, so that not having seen it
    /// do so proves nothing.
    pub fn may_call(self) -> u64 {
        match self {
            Self::Realloc => Self::Malloc.bit() | Self::Free.bit(),
            Self::PosixMemalign | Self::AlignedAlloc | Self::Memalign => Self::Malloc.bit(),
            _ => 0,
        }
    }
}

const _: () = assert!(Operation::ALL.len() <= gcprobe_common::MAX_OPERATIONS);
