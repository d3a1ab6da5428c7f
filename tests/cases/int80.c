/*
 * Moves one byte with i386 system calls, as a 32-bit or a 64-bit program with no C library.
 *
 *   int80 WAY HANDLE SOURCE   reads the file SOURCE, and sends through the descriptor or IPC id
 *   int80 WAY HANDLE          receives, and writes `out`
 *
 * All that the kernel is pointed at is static, so that its address fits in 32 bits.
 */
enum {
    EXIT = 1,
    READ = 3,
    WRITE = 4,
    OPEN = 5,
    OLD_MMAP = 90,
    SOCKETCALL = 102,
    IPC = 117,
    READV = 145,
    WRITEV = 146,
    MMAP2 = 192,
    SENDMSG = 370,
};
enum {
    SOCKET_SEND = 9,
    SOCKET_RECV = 10,
    SOCKET_SENDTO = 11,
    IPC_MSGSND = 11,
    IPC_MSGRCV = 12,
    IPC_SHMAT = 21,
    IPC_VERSION_1 = 1 << 16,
};
enum {
    O_WRONLY = 1,
    PROT_READ_WRITE = 3,
    MAP_SHARED = 1,
    AF_INET = 2,
    PAGE = 4096,
};

#define ADDRESS(object) ((unsigned)(unsigned long)(object))
#define POINTER(address) ((volatile char *)(unsigned long)(address))

static struct {
    int type;
    char byte;
} message = {1};
static unsigned words[7], iovec[2], sockaddr[4];
static char path[256];

/* The sixth argument is always 0. A failure ends the program with its errno. */
static unsigned call(unsigned number, unsigned b, unsigned c, unsigned d, unsigned si, unsigned di)
{
#ifdef __x86_64__
#define TRAP "push %%rbp; xor %%ebp, %%ebp; int $0x80; pop %%rbp"
#else
#define TRAP "push %%ebp; xor %%ebp, %%ebp; int $0x80; pop %%ebp"
#endif
    __asm__ volatile(TRAP : "+a"(number) : "b"(b), "c"(c), "d"(d), "S"(si), "D"(di) : "memory");
    return number > -4096u ? call(EXIT, -number, 0, 0, 0, 0) : number;
}

static unsigned pack(unsigned a, unsigned b, unsigned c, unsigned d, unsigned e, unsigned f)
{
    words[0] = a, words[1] = b, words[2] = c, words[3] = d, words[4] = e, words[5] = f;
    return ADDRESS(words);
}

static int is(const char *one, const char *other)
{
    while (*one && *one == *other)
        one++, other++;
    return *one == *other;
}

static unsigned number(const char *digits)
{
    unsigned value = 0;

    while (*digits)
        value = value * 10 + *digits++ - '0';
    return value;
}

static unsigned open_file(const char *name, unsigned flags)
{
    for (int at = 0; (path[at] = name[at]); at++)
        ;
    return call(OPEN, ADDRESS(path), flags, 0, 0, 0);
}

static unsigned attach(const char *way, unsigned handle)
{
    if (is(way, "mmap2"))
        return call(MMAP2, 0, PAGE, PROT_READ_WRITE, MAP_SHARED, handle);
    if (is(way, "old_mmap"))
        return call(OLD_MMAP, pack(0, PAGE, PROT_READ_WRITE, MAP_SHARED, handle, 0), 0, 0, 0, 0);
    call(IPC, IPC_SHMAT, handle, 0, ADDRESS(words), 0);
    return words[0];
}

/* Sends through standard input, which is a UDP socket, to a port on 127.0.0.1. */
static void send_udp(const char *way, unsigned port)
{
    const unsigned socket = 0, to = ADDRESS(sockaddr), size = sizeof(sockaddr);

    sockaddr[0] = AF_INET | __builtin_bswap32(port);
    sockaddr[1] = __builtin_bswap32(0x7f000001);
    if (is(way, "sendto"))
        call(SOCKETCALL, SOCKET_SENDTO, pack(socket, iovec[0], 1, 0, to, size), 0, 0, 0);
    else
        call(SENDMSG, socket, pack(to, size, ADDRESS(iovec), 1, 0, 0), 0, 0, 0);
}

static void move(const char *way, unsigned handle, int sends)
{
    const unsigned byte = ADDRESS(&message.byte);

    iovec[0] = byte, iovec[1] = 1;
    if (is(way, "plain"))
        call(sends ? WRITE : READ, handle, byte, 1, 0, 0);
    else if (is(way, "vector"))
        call(sends ? WRITEV : READV, handle, ADDRESS(iovec), 1, 0, 0);
    else if (is(way, "socketcall"))
        call(SOCKETCALL, sends ? SOCKET_SEND : SOCKET_RECV, pack(handle, byte, 1, 0, 0, 0), 0, 0,
             0);
    else if (is(way, "sendto") || is(way, "sendmsg"))
        send_udp(way, handle);
    else if (is(way, "message"))
        call(IPC, IPC_VERSION_1 | (sends ? IPC_MSGSND : IPC_MSGRCV), handle, 1, 0,
             ADDRESS(&message));
    else if (sends)
        *POINTER(attach(way, handle)) = message.byte;
    else
        message.byte = *POINTER(attach(way, handle));
}

__attribute__((used)) static void start(char **stack)
{
    char **argv = stack + 1, *source = argv[3];

    if (source)
        call(READ, open_file(source, 0), ADDRESS(&message.byte), 1, 0, 0);
    move(argv[1], number(argv[2]), source != 0);
    if (!source)
        call(WRITE, open_file("out", O_WRONLY), ADDRESS(&message.byte), 1, 0, 0);
    call(EXIT, 0, 0, 0, 0, 0);
}

#ifdef __x86_64__
__asm__(".globl _start; _start: mov %rsp, %rdi; call start");
#else
__asm__(".globl _start; _start: push %esp; call start");
#endif
