"""io_uring requests whose file only a completion would show, and which post none. Each is a gap."""

import ring
from io_uring import text
from lanes import carry, case, source
from prelude import AT_FDCWD, new_file, peek, store, wait_until
from ring import Ring


@case
def read_from_a_slot_that_its_chain_fills_anew():
    def receive():
        uring, data = Ring(), store(b'.')
        uring.register(new_file('decoy', b'.'))
        uring.queue(ring.OPENAT, AT_FDCWD, text(source()), flags=ring.LINK, other=1)
        uring.queue(ring.READ, 0, data, 1, flags=ring.FIXED_FILE | ring.SKIP_SUCCESS)
        uring.result()
        return wait_until(lambda: peek(data).strip(b'.'))
    carry(receive=receive)
