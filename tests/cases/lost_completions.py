"""Cases for io_uring requests that the collector cannot follow, and must report as a gap.

Only a completion would show which file such a request used, and it posts none. See lanes.py.
"""

import ring
from io_uring import c_string
from lanes import case, source, transfer
from prelude import AT_FDCWD, alloc, new_file, peek, wait_until
from ring import Ring


@case
def read_from_a_slot_that_its_chain_fills_anew():
    def receive():
        uring = Ring()
        data = alloc(b'.')
        uring.register(new_file('decoy', b'.'))
        # `file_index` counts from 1, so this open replaces the decoy in slot 0.
        uring.queue(ring.OPENAT, AT_FDCWD, c_string(source()), flags=ring.LINK, file_index=1)
        uring.queue(ring.READ, 0, data, 1, flags=ring.FIXED_FILE | ring.SKIP_SUCCESS)
        uring.result()
        return wait_until(lambda: peek(data).strip(b'.'))
    transfer(receive=receive)
