//! An edge as it appears in an answer. Unlike a stored [`crate::Edge`], it joins two particular nodes.

use serde::{Deserialize, Serialize};
use strum::VariantArray;
use utoipa::ToSchema;

use super::omit::is_default;
use crate::{NodeId, Op, Time};

/// An edge's relation in the Open Provenance Model, which follows from the types of its ends.
// A PROV export has its sections in the order of these variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, VariantArray)]
#[serde(rename_all = "camelCase")]
pub enum Relation {
    /// Leads from an artifact to a process.
    Used,
    /// Leads from a process to an artifact.
    WasGeneratedBy,
    /// Leads from a process to a process.
    WasTriggeredBy,
    /// Leads from an artifact to an artifact.
    WasDerivedFrom,
    /// Leads from a user to a process.
    WasControlledBy,
}

/// A flow by which `cause` may have influenced `effect`, at any instant from `start` to `end`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Edge {
    /// The id of the node that the flow came from.
    #[schema(value_type = String)]
    pub cause: NodeId,
    /// The id of the node that the flow went to.
    #[schema(value_type = String)]
    pub effect: NodeId,
    /// The edge's relation in the Open Provenance Model.
    pub relation: Relation,
    /// The operation that carried the flow.
    pub op: Op,
    /// When the flow began.
    #[schema(value_type = String, format = DateTime)]
    pub start: Time,
    /// When the flow ended. For a flow that has not ended, this is the last time that the store knows of.
    #[schema(value_type = String, format = DateTime)]
    pub end: Time,
    /// Whether the kernel did not confirm the edge's ends. They then usually come from a path in the
    /// caller's memory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unverified: bool,
    /// Whether the log shows only that the flow was possible, and has no record of the flow itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inferred: bool,
    /// Whether the interval stands for a busy flow's events, which may or may not have happened.
    #[serde(default, skip_serializing_if = "is_default")]
    pub busy: bool,
    /// Whether only an import has the edge. This is set only in an answer whose nodes have `sources`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub imported: bool,
    /// The ids of the folded pipes or forks that lie between the edge's ends. Only a story has this field.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = Vec<String>)]
    pub through: Vec<NodeId>,
}
