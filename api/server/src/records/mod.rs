//! The routes that only read and change the catalog.

pub mod admin;
pub(crate) mod investigations;

use axum::Json;
use backtrail_catalog::Page;
use backtrail_graph::{Error, Time};

use crate::Problem;

const DEFAULT_LISTED: usize = 100;
pub(crate) const MAX_LISTED: usize = 1000;

pub(crate) type Reply<T> = Result<Json<T>, Problem>;

pub(crate) fn page(before: Option<&str>, limit: Option<usize>) -> Result<Page, Problem> {
    let limit =
        Some(limit.unwrap_or(DEFAULT_LISTED)).filter(|limit| (1..=MAX_LISTED).contains(limit));
    Ok(Page {
        before: before.map_or(Ok(Time::MAX), |text| Time::parse(text, Time::now()))?,
        limit: limit.ok_or_else(|| Error::Invalid(format!("limit is from 1 to {MAX_LISTED}")))?,
    })
}

macro_rules! listing {
    ($name:ident { $($fields:tt)* }) => {
        #[derive(serde::Deserialize, utoipa::IntoParams)]
        #[serde(deny_unknown_fields)]
        #[into_params(parameter_in = Query)]
        pub(crate) struct $name {
            $($fields)*
            /// For the next page, the time of the last item.
            before: Option<String>,
            #[param(minimum = 1, maximum = 1000)]
            limit: Option<usize>,
        }

        impl $name {
            pub fn page(&self) -> Result<backtrail_catalog::Page, $crate::Problem> {
                $crate::records::page(self.before.as_deref(), self.limit)
            }
        }
    };
}
pub(crate) use listing;

listing!(Latest {});
