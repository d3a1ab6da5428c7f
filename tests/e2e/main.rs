//! The end-to-end tests, which run the built binaries on the live kernel. They are modules of one
//! test binary, so that it is linked only once. Their support library is in `../src`: `Fixture`
//! there explains the source files `a` to `d` and the `$B` that most tests use.

mod access;
mod alerts;
mod audit_dump;
mod bad_input;
mod channels;
mod commands;
mod containers;
mod coverage;
mod crashes;
mod damage;
mod doctor;
mod evidence;
mod file_names;
mod fleet;
mod flow_cases;
mod full_disk;
mod imports;
mod incidents;
mod ingest_paths;
mod later_releases;
mod limits;
mod loss;
mod mixed_sources;
mod output_files;
mod overload;
mod processes;
mod profiles;
mod reduction;
mod released;
mod responders;
mod retention;
mod routes;
mod rules;
mod scopes;
mod seal;
mod seal_recovery;
mod secrets;
mod serve;
mod settings;
mod telemetry;
mod temporary_files;
mod units;
mod uploads;
mod webhooks;
