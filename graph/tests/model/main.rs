//! Tests the store and the queries on seeded random graphs: traces against a naive model, and stories against
//! the full view. A failure prints its seed.

mod checks;
#[path = "../support/location.rs"]
mod location;
mod naive;
mod story;
mod traces;
