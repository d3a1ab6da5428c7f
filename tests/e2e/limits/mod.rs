//! Tests input at and past the limits in `docs/limits.md`. No test reads a clock to show that a
//! refusal is prompt. Instead its input never ends, or is announced and never sent.

mod agents;
mod commands;
mod docs;
mod kernel_tables;
mod logs;
mod requests;
mod support;
