//! The numbers of the record format. The collector's `wire.h` holds the same.

macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident { $($(#[$item_doc:meta])* $item:ident = $number:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[repr(u8)]
        pub enum $name {
            $($(#[$item_doc])* $item = $number,)*
        }

        impl $name {
            pub fn from_number(number: u8) -> Option<Self> {
                match number {
                    $($number => Some(Self::$item),)*
                    _ => None,
                }
            }
        }
    };
}

numbered! {
    /// The low six bits of a record's first byte. Only the agent writes those from 56 to 62.
    ///
    /// This list is closed, and so are the fields of each record, because a reader cannot tell where
    /// a record with an unknown tag ends. A new record is a new type of `Extension`.
    Tag {
        Producer = 1,
        Image = 2,
        Fork = 3,
        Exec = 4,
        Exit = 5,
        File = 6,
        Tcp = 7,
        Unix = 8,
        Read = 9,
        ReadSpan = 10,
        Write = 11,
        Undo = 12,
        Copy = 13,
        CopyEnd = 14,
        Map = 15,
        Unmap = 16,
        Remap = 17,
        Change = 18,
        ByName = 19,
        Connect = 20,
        Accept = 21,
        Loss = 22,
        Unit = 23,
        Mark = 24,
        BusyRead = 25,
        BusyWrite = 26,
        BusyCopy = 27,
        Linger = 28,
        Udp = 29,
        Channel = 30,
        Birth = 31,
        Signal = 32,
        Ptrace = 33,
        Outsider = 34,
        Context = 35,
        Act = 36,
        SocketAct = 37,
        CopyUp = 38,
        Preexisting = 39,
        HadOpen = 40,
        Flood = 41,
        Anomaly = 42,
        User = 56,
        Checkpoint = 57,
        End = 58,
        Arguments = 59,
        Digest = 60,
        Attestation = 61,
        BlindSpot = 62,
        /// A record that states its type and its length, so that any reader can skip it.
        Extension = 63,
    }
}

numbered! {
    /// What a key stands for.
    KeyKind {
        File = 1,
        Pipe = 2,
        Tcp = 3,
        Unix = 4,
        Terminal = 5,
        Device = 6,
        Process = 7,
        /// What one socket sends to one address, or receives from one.
        Udp = 8,
        Eventfd = 9,
        Queue = 10,
        Semaphores = 11,
        Segment = 12,
        /// Anonymous memory that processes share.
        Memory = 13,
        /// A socket of any other kind, whose peers are not known.
        Socket = 14,
        /// What one Unix datagram socket sends.
        Datagrams = 15,
    }
}

numbered! {
    /// What a process did to a file, other than write to it.
    Change {
        Create = 1,
        Truncate = 2,
        Chmod = 3,
        Chown = 4,
        Rename = 5,
        Exchange = 6,
        Link = 7,
        Symlink = 8,
        Unlink = 9,
        /// An extended attribute, a time or a flag.
        Attribute = 10,
    }
}

numbered! {
    /// What goes into a process's timeline. The first three do only when they are refused.
    ActionKind {
        Open = 1,
        Exec = 2,
        Connect = 3,
        Bind = 4,
        Listen = 5,
        Mount = 6,
        Unmount = 7,
        PivotRoot = 8,
        Chroot = 9,
        LoadModule = 10,
        UnloadModule = 11,
        LoadBpf = 12,
        TakeDescriptor = 13,
    }
}

numbered! {
    /// Why events were not recorded.
    LossCause {
        RingFull = 1,
        /// All of a CPU's buffers were in use by interrupted programs.
        LanesBusy = 2,
        /// The kernel had no memory to follow a new thread, so none of its events are known.
        Untracked = 3,
        /// The kernel skipped a probe because it was already running on that CPU.
        Skipped = 4,
        /// A process made asynchronous requests whose files could not be told.
        Unfollowed = 5,
        /// Only a flooder's.
        Shed = 6,
        /// Stands for any cause that a later release has added. No recorder writes this number.
        Unknown = 0,
    }
}

numbered! {
    /// Each has a weight, which says how soon its events must leave the kernel.
    EventClass {
        Data = 0,
        File = 1,
        Process = 2,
        Network = 3,
        Exec = 4,
        Privilege = 5,
        Ptrace = 6,
        Signal = 7,
        Kernel = 8,
        /// What the collector itself has found.
        Notice = 9,
    }
}

numbered! {
    /// What is derived from a state of the seal. The last two are derived from its root.
    SealLabel {
        State = 0,
        Key = 1,
        Mask = 2,
        Present = 3,
        Final = 4,
        Lane = 5,
        Resumption = 6,
    }
}

numbered! {
    /// What a program says about its units. Entering and leaving one leave no record.
    Mark {
        Enter = 1,
        Leave = 2,
        Store = 3,
        Load = 4,
        /// Gives the unit a name that others can depend on.
        Name = 5,
        Depend = 6,
        /// The unit is about to replace the process's image.
        Exec = 7,
    }
}

numbered! {
    /// Why an event left no record.
    SuppressionReason {
        Repeat = 0,
        InUnit = 1,
        CrossUnit = 2,
        TemporaryFile = 3,
        Busy = 4,
    }
}

impl SuppressionReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Repeat => "repeat",
            Self::InUnit => "in-unit",
            Self::CrossUnit => "cross-unit",
            Self::TemporaryFile => "temporary-file",
            Self::Busy => "busy",
        }
    }
}

impl LossCause {
    pub fn description(self) -> &'static str {
        match self {
            Self::RingFull => {
                "records were lost because the recorder fell behind, or its spool was full"
            }
            Self::Shed => {
                "the recorder fell behind or its spool was full, so it dropped records of the process trees or cgroups that flooded it"
            }
            Self::LanesBusy => "records were lost because all of a CPU's buffers were in use",
            Self::Untracked => "new threads went unrecorded because the kernel had no memory",
            Self::Skipped => "the kernel skipped probes that were already running on their CPU",
            Self::Unknown => "records were lost for a reason that this release does not know",
            Self::Unfollowed => {
                "a process made io_uring or AIO requests that could not be followed"
            }
        }
    }
}

pub(crate) const TAG_MASK: u8 = 0x3f;
/// In a sealed log, set in the first byte of each event.
pub const STARTS_EVENT: u8 = 128;

/// Set in the type of an extension record that describes an action of the frame's current producer.
pub const EXTENSION_BY_PRODUCER: u64 = 1;

pub const PATH_CUT: u8 = 1;
pub const PATH_UNLINKED: u8 = 2;
pub const PATH_DETACHED: u8 = 4;
pub const PATH_OWN_ROOT: u8 = 8;

pub const BY_NAME_EMPTIED: u8 = 1;
pub const BY_NAME_DIRECTORY: u8 = 2;
pub const BY_NAME_FOLLOWS: u8 = 4;
pub const BY_NAME_SUBMITTED: u8 = 8;

pub const ANOMALY_FOUND: u8 = 1;
pub const ANOMALY_DISCARDS: u8 = 2;
pub const ANOMALY_RELAPSES: u8 = 4;
pub const ANOMALY_ON_ARM: u8 = 8;
pub const ANOMALY_SHARED: u8 = 16;

pub const CHANGED_FILE_WITH_PATH: u8 = 2;

pub const UNIT_GUESSED: u64 = 1;
pub const UNIT_SHIFT: u32 = 2;
