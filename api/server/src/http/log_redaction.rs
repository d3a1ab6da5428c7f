//! Removes secrets from a request's URI before it goes into the request log.

use axum::http::Uri;
use backtrail_ingest::Redactor;

use super::auth::{SECRET_DIGITS, SECRET_PREFIX};

const MAX_LOGGED_BYTES: usize = 4096;

/// Returns the path and the query string, cut to a bounded length. API tokens are masked anywhere
/// in them, and each parameter's value is redacted, since a search may quote a secret.
pub(super) fn redact_uri(uri: &Uri, redactor: &Redactor) -> String {
    let mut logged = mask_tokens(uri.path_and_query().map_or("", |both| both.as_str()));
    logged.truncate(logged.floor_char_boundary(MAX_LOGGED_BYTES));
    let Some((path, query)) = logged.split_once('?') else { return logged };
    let parameters: Vec<_> =
        query.split('&').map(|parameter| redact_parameter(parameter, redactor)).collect();
    format!("{path}?{}", parameters.join("&"))
}

/// Replaces the digits of everything that has the shape of an API token by `...`.
fn mask_tokens(text: &str) -> String {
    let mut parts = text.split(SECRET_PREFIX);
    let mut masked = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        masked.push_str(SECRET_PREFIX);
        let after_digits = part.trim_start_matches(|digit: char| digit.is_ascii_hexdigit());
        if part.len() - after_digits.len() >= SECRET_DIGITS {
            masked.push_str("...");
            masked.push_str(after_digits);
        } else {
            masked.push_str(part);
        }
    }
    masked
}

/// Redacts one URL-encoded `name=value`. A parameter without a secret keeps its exact encoding.
fn redact_parameter(parameter: &str, redactor: &Redactor) -> String {
    let Some((name, value)) = form_urlencoded::parse(parameter.as_bytes()).next() else {
        return String::new();
    };
    let redacted = redactor.apply_to_text(&value);
    if redacted == value {
        return parameter.to_owned();
    }
    form_urlencoded::Serializer::new(String::new()).append_pair(&name, &redacted).finish()
}
