//! One binary for all end-to-end tests, so that it is linked once.

mod access;
mod alerts;
mod audit_dump;
mod bad_input;
mod channels;
mod commands;
mod containers;
mod coverage;
mod crashes;
mod doctor;
mod imports;
mod incidents;
mod keeping;
mod loss;
mod names;
mod processes;
mod reduction;
mod responders;
mod rules;
mod scopes;
mod serve;
mod temporary;
mod tokens;
mod units;
mod webhooks;
