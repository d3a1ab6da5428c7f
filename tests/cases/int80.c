/*
 * Moves one byte with i386 system calls, as a 32-bit or a 64-bit program with no C library.
 *
 *   int80 METHOD HANDLE SOURCE   reads the file SOURCE, and sends its byte
 *   int80 METHOD HANDLE          receives a byte, and writes it to `out`
 *
 * METHOD names the calls to use, and HANDLE is a descriptor, an IPC id or a UDP port. Every buffer
 * that is passed to the kernel is static, so that its address fits in 32 bits.
 */

/* The numbers of system calls on i386. */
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
/* The operations of the multiplexed calls socketcall and ipc. */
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

/* A System V message, whose type must be positive. Every method keeps its byte here. */
static struct {
    int type;
    char byte;
} message = {1};
static unsigned words[7], iovec[2], sockaddr[4];
static char path[256];

/* Makes an i386 system call, whose sixth argument is 0. A failure exits with the errno. */
static unsigned call(unsigned number, unsigned b, unsigned c, unsigned d, unsigned si, unsigned di)
{
#ifdef __x86_64__
#define TRAP "push %%rbp; xor %%ebp, %%ebp; int $0x80; pop %%rbp"
#else
#define TRAP "push %%ebp; xor %%ebp, %%ebp; int $0x80; pop %%ebp"
#endif
    __asm__ volatile(TRAP : "+a"(number) : "b"(b), "c"(c), "d"(d), "S"(si), "D"(di) : "memory");
    /* A result from -4095 to -1 is a negated errno. */
    return number > -4096u ? call(EXIT, -number, 0, 0, 0, 0) : number;
}

/* Returns the address of an array of these words, for calls that take arguments in memory. */
static unsigned pack(unsigned a, unsigned b, unsigned c, unsigned d, unsigned e, unsigned f)
{
    words[0] = a;
    words[1] = b;
    words[2] = c;
    words[3] = d;
    words[4] = e;
    words[5] = f;
    return ADDRESS(words);
}

static int equals(const char *one, const char *other)
{
    while (*one && *one == *other)
        one++, other++;
    return *one == *other;
}

static unsigned parse_number(const char *digits)
{
    unsigned value = 0;

    while (*digits)
        value = value * 10 + *digits++ - '0';
    return value;
}

static unsigned open_file(const char *name, unsigned flags)
{
    for (int i = 0; (path[i] = name[i]); i++)
        ;
    return call(OPEN, ADDRESS(path), flags, 0, 0, 0);
}

/* Maps a file or a shared memory segment, and returns its address. */
static unsigned attach(const char *method, unsigned handle)
{
    if (equals(method, "mmap2"))
        return call(MMAP2, 0, PAGE, PROT_READ_WRITE, MAP_SHARED, handle);
    if (equals(method, "old_mmap"))
        return call(OLD_MMAP, pack(0, PAGE, PROT_READ_WRITE, MAP_SHARED, handle, 0), 0, 0, 0, 0);
    call(IPC, IPC_SHMAT, handle, 0, ADDRESS(words), 0);
    return words[0];
}

/* Sends through standard input, which is a UDP socket, to a port on 127.0.0.1. */
static void send_udp(const char *method, unsigned port)
{
    const unsigned socket = 0, to = ADDRESS(sockaddr), size = sizeof(sockaddr);

    /* The swap puts the port in the upper half of the word, in network byte order. */
    sockaddr[0] = AF_INET | __builtin_bswap32(port);
    sockaddr[1] = __builtin_bswap32(0x7f000001);
    if (equals(method, "sendto"))
        call(SOCKETCALL, SOCKET_SENDTO, pack(socket, iovec[0], 1, 0, to, size), 0, 0, 0);
    else
        call(SENDMSG, socket, pack(to, size, ADDRESS(iovec), 1, 0, 0), 0, 0, 0);
}

static void transfer(const char *method, unsigned handle, int is_sender)
{
    const unsigned byte = ADDRESS(&message.byte);

    iovec[0] = byte;
    iovec[1] = 1;
    if (equals(method, "plain"))
        call(is_sender ? WRITE : READ, handle, byte, 1, 0, 0);
    else if (equals(method, "vector"))
        call(is_sender ? WRITEV : READV, handle, ADDRESS(iovec), 1, 0, 0);
    else if (equals(method, "socketcall"))
        call(SOCKETCALL, is_sender ? SOCKET_SEND : SOCKET_RECV, pack(handle, byte, 1, 0, 0, 0), 0,
             0, 0);
    else if (equals(method, "sendto") || equals(method, "sendmsg"))
        send_udp(method, handle);
    else if (equals(method, "message"))
        call(IPC, IPC_VERSION_1 | (is_sender ? IPC_MSGSND : IPC_MSGRCV), handle, 1, 0,
             ADDRESS(&message));
    else if (is_sender)
        *POINTER(attach(method, handle)) = message.byte;
    else
        message.byte = *POINTER(attach(method, handle));
}

/* The entry point. `stack` points at argc, which argv follows. */
__attribute__((used)) static void start(char **stack)
{
    char **argv = stack + 1, *source = argv[3];

    if (source)
        call(READ, open_file(source, 0), ADDRESS(&message.byte), 1, 0, 0);
    transfer(argv[1], parse_number(argv[2]), source != 0);
    if (!source)
        call(WRITE, open_file("out", O_WRONLY), ADDRESS(&message.byte), 1, 0, 0);
    call(EXIT, 0, 0, 0, 0, 0);
}

#ifdef __x86_64__
__asm__(".globl _start; _start: mov %rsp, %rdi; call start");
#else
__asm__(".globl _start; _start: push %esp; call start");
#endif
