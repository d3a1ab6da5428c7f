//! Tests stores that have both recordings and imported logs. An import may add nodes and edges to an
//! answer, but never removes or relabels those that come from a recording.

mod fixtures;
mod forgery;
mod limits;
mod roots;
