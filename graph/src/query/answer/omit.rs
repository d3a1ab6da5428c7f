//! The test by which serde omits a field from an answer's JSON.

/// Whether a field has its default value, which a reader restores if the field is missing.
pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
