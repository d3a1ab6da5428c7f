//! Runs a test against each database that the catalog supports.
//!
//! The *catalog* is the SQL database for everything but the graph, such as tokens and alerts.

/// Makes two tests of each named function, which takes a `&Fixture`: one with the catalog in
/// SQLite, and one with it in PostgreSQL.
#[macro_export]
macro_rules! on_both_catalogs {
    ($($test:ident),* $(,)?) => {
        mod sqlite {$(
            #[test]
            fn $test() {
                super::$test(&$crate::Fixture::default());
            }
        )*}

        mod postgres {$(
            #[test]
            fn $test() {
                super::$test(&$crate::Fixture::with_postgres());
            }
        )*}
    };
}
