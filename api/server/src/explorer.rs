//! Serves the web explorer. Its files hold no data, and so need no token.

use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::routing::{MethodRouter, get};
use backtrail_web::{FILES, File};

/// With Trusted Types and no policy for them, no string can become markup or script. A PNG is drawn from
/// a blob.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// The path and the handler of each file.
pub(crate) fn files<S>() -> impl Iterator<Item = (&'static str, MethodRouter<S>)>
where
    S: Clone + Send + Sync + 'static,
{
    FILES.into_iter().map(|File { route, media_type, text }| {
        let head = [
            (CONTENT_TYPE, media_type),
            (CONTENT_SECURITY_POLICY, POLICY),
            (REFERRER_POLICY, "no-referrer"),
        ];
        (route, get((head, text)))
    })
}
