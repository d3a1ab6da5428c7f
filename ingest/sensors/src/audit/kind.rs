//! The types of records that are told apart.

macro_rules! kinds {
    ($($variant:ident: $($number:literal $name:literal)|+,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Kind {
            $($variant,)*
            OtherOfDaemon,
            Other,
        }

        impl Kind {
            fn numbered(number: u64) -> Self {
                match number {
                    $($($number)|+ => Self::$variant,)*
                    1200..1300 => Self::OtherOfDaemon,
                    _ => Self::Other,
                }
            }

            /// By its name, its number, or `UNKNOWN[number]`.
            pub fn named(name: &[u8]) -> Self {
                match name {
                    $($($name)|+ => Self::$variant,)*
                    _ if name.starts_with(b"DAEMON_") => Self::OtherOfDaemon,
                    _ => {
                        let digits = name.strip_prefix(b"UNKNOWN[").unwrap_or(name);
                        let digits = digits.strip_suffix(b"]").unwrap_or(digits);
                        super::fields::number::<10>(digits).map_or(Self::Other, Self::numbered)
                    }
                }
            }
        }
    };
}

kinds! {
    Syscall: 1300 b"SYSCALL",
    Path: 1302 b"PATH",
    Socketcall: 1304 b"SOCKETCALL",
    Sockaddr: 1306 b"SOCKADDR",
    Cwd: 1307 b"CWD",
    Execve: 1309 b"EXECVE",
    FdPair: 1317 b"FD_PAIR",
    ObjPid: 1318 b"OBJ_PID",
    Mmap: 1323 b"MMAP",
    Proctitle: 1327 b"PROCTITLE",
    Openat2: 1337 b"OPENAT2",
    Unused: 1303 b"IPC" | 1312 b"MQ_OPEN" | 1313 b"MQ_SENDRECV" | 1320 b"EOE" | 1321 b"BPRM_FCAPS",
    Login: 1006 b"LOGIN",
    UserStart: 1105 b"USER_START",
    UserLogin: 1112 b"USER_LOGIN",
    Boot: 1127 b"SYSTEM_BOOT",
    Shutdown: 1128 b"SYSTEM_SHUTDOWN",
    DaemonStart: 1200 b"DAEMON_START" | 1206 b"DAEMON_RESUME",
    DaemonEnd: 1201 b"DAEMON_END" | 1202 b"DAEMON_ABORT",
    ConfigChange: 1305 b"CONFIG_CHANGE",
    Uringop: 1336 b"URINGOP",
    Abend: 1701 b"ANOM_ABEND",
}

impl Kind {
    /// The daemon numbers its own records.
    pub fn is_of_daemon(self) -> bool {
        matches!(self, Self::DaemonStart | Self::DaemonEnd | Self::OtherOfDaemon)
    }
}
