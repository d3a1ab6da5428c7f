//! Pagination for the lists that come from the catalog, which run from the latest item backwards.

use backtrail_catalog::Page;
use backtrail_graph::{Error, Time};

use crate::Problem;

const DEFAULT_PAGE_LEN: usize = 100;
pub(super) const MAX_PAGE_LEN: usize = 1000;

pub(super) fn parse_page(before: Option<&str>, limit: Option<usize>) -> Result<Page, Problem> {
    let before = match before {
        Some(text) => Time::parse(text, Time::now())?,
        None => Time::MAX,
    };
    let limit = limit.unwrap_or(DEFAULT_PAGE_LEN);
    if !(1..=MAX_PAGE_LEN).contains(&limit) {
        return Err(Error::Invalid(format!("limit is from 1 to {MAX_PAGE_LEN}")).into());
    }
    Ok(Page { before, limit })
}

/// Defines the query parameters of a list: the given filters, followed by `before` and `limit`.
/// This is a macro because serde cannot flatten a struct into one that refuses unknown fields.
macro_rules! list_params {
    ($name:ident { $($filters:tt)* }) => {
        #[derive(serde::Deserialize, utoipa::IntoParams)]
        #[serde(deny_unknown_fields)]
        #[into_params(parameter_in = Query)]
        pub(super) struct $name {
            $($filters)*
            /// Returns only items from before this time. For the next page, give the time of the
            /// last item on the previous one.
            before: Option<String>,
            /// The most items on one page. The default is 100.
            #[param(minimum = 1, maximum = 1000)]
            limit: Option<usize>,
        }

        impl $name {
            pub fn page(&self) -> Result<backtrail_catalog::Page, $crate::Problem> {
                $crate::routes::paging::parse_page(self.before.as_deref(), self.limit)
            }
        }
    };
}
pub(super) use list_params;

list_params!(PageParams {});
