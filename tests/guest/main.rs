//! Tests that record the whole host. `make test-kernels` runs them in QEMU; elsewhere they fail.

mod collect;
mod guards;
mod host;
mod modules;
mod older;
mod own;
