//! Deserializes the gaps and blind spots of the answers that the catalog stores with alerts and
//! investigations. Those of release 0.1.0 have no code, and get one from their sentence.

use serde::{Deserialize, Deserializer};

use super::caveats::{blind_spot_code, gap_code};
use crate::caveats::{BlindSpotCode, GapCode};
use crate::query;

/// An answer's gap in either format.
#[derive(Deserialize)]
struct AnswerGap {
    code: Option<GapCode>,
    host: String,
    start: String,
    end: Option<String>,
    lost: Option<u64>,
    reason: String,
}

impl<'de> Deserialize<'de> for query::Gap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let AnswerGap { code, host, start, end, lost, reason } =
            AnswerGap::deserialize(deserializer)?;
        Ok(Self { code: code.unwrap_or_else(|| gap_code(&reason)), host, start, end, lost, reason })
    }
}

/// An answer's blind spot in either format.
#[derive(Deserialize)]
struct AnswerBlindSpot {
    code: Option<BlindSpotCode>,
    host: String,
    reason: String,
}

impl<'de> Deserialize<'de> for query::BlindSpot {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let AnswerBlindSpot { code, host, reason } = AnswerBlindSpot::deserialize(deserializer)?;
        Ok(Self { code: code.unwrap_or_else(|| blind_spot_code(&reason)), host, reason })
    }
}
