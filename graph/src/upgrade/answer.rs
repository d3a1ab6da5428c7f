//! Deserializes the gaps and blind spots of the answers that the catalog stores with alerts and
//! investigations. Those of release 0.1.0 have no code, and get one from their sentence.

use serde::Deserialize;

use super::caveats::{blind_spot_code, gap_code};
use crate::caveats::{BlindSpotCode, GapCode};
use crate::query;

#[derive(Deserialize)]
pub(crate) struct AnswerGap {
    code: Option<GapCode>,
    host: String,
    start: String,
    end: Option<String>,
    lost: Option<u64>,
    reason: String,
}

impl From<AnswerGap> for query::Gap {
    fn from(AnswerGap { code, host, start, end, lost, reason }: AnswerGap) -> Self {
        Self { code: code.unwrap_or_else(|| gap_code(&reason)), host, start, end, lost, reason }
    }
}

#[derive(Deserialize)]
pub(crate) struct AnswerBlindSpot {
    code: Option<BlindSpotCode>,
    host: String,
    reason: String,
}

impl From<AnswerBlindSpot> for query::BlindSpot {
    fn from(AnswerBlindSpot { code, host, reason }: AnswerBlindSpot) -> Self {
        Self { code: code.unwrap_or_else(|| blind_spot_code(&reason)), host, reason }
    }
}
