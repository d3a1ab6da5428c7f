//! Tests of what only a store on Cassandra has: several servers, failing nodes, fences and
//! migration. `make test-cluster` starts three nodes, and runs these tests one at a time, because
//! some of them kill nodes.
//!
//! A *fence* is a number that only rises. The store refuses a commit with an earlier one, which
//! stops a server that has been replaced.

mod failures;
mod fake_agent;
mod migration;
mod servers;
mod support;
mod writers;
