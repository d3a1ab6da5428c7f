//! Tests stores that have both recordings and imports. An import adds to what the recordings give, and never
//! removes or relabels it.

mod fixtures;
mod forgery;
mod limits;
mod roots;
