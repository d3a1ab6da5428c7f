//! Serves the files of the web explorer. They hold no data, and so need no token.

use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::routing::{MethodRouter, get};
use backtrail_web::{FILES, File};

/// The content security policy. It requires Trusted Types and allows no policy for them, so no
/// string can become markup or script. Images may be blobs because a PNG export is drawn from one.
const SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// Returns the path and the handler of each file.
pub(super) fn files<S>() -> impl Iterator<Item = (&'static str, MethodRouter<S>)>
where
    S: Clone + Send + Sync + 'static,
{
    FILES.into_iter().map(|File { route, media_type, text }| {
        let headers = [
            (CONTENT_TYPE, media_type),
            (CONTENT_SECURITY_POLICY, SECURITY_POLICY),
            (REFERRER_POLICY, "no-referrer"),
        ];
        (route, get((headers, text)))
    })
}
