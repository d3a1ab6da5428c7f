//! Tests of what only a store on Cassandra has: several servers, failing nodes, fences and
//! migration. `make test-cluster` starts three nodes, and runs these tests one at a time, because
//! some of them kill nodes.

mod failures;
mod fake_agent;
mod migration;
mod servers;
mod support;
mod writers;
