//! A SQL statement with its arguments, in a form that can be bound for either database.

use backtrail_graph::Time;

pub(crate) struct Statement {
    pub text: &'static str,
    pub arguments: Vec<Argument>,
}

/// The value of a parameter. `None` is SQL's `NULL`.
pub(crate) enum Argument {
    Text(Option<String>),
    Number(Option<i64>),
}

/// Builds a [`Statement`] from its text and the arguments for `$1`, `$2` and so on.
macro_rules! sql {
    ($text:expr $(, $argument:expr)* $(,)?) => {
        $crate::statement::Statement { text: $text, arguments: vec![$($argument.into()),*] }
    };
}
pub(crate) use sql;

/// Implements the conversion to an [`Argument`] for each type, and for an `Option` of it.
macro_rules! impl_into_argument {
    ($($type:ty => $variant:ident $convert:expr;)*) => {$(
        impl From<Option<$type>> for Argument {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map($convert))
            }
        }

        impl From<$type> for Argument {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }
    )*};
}

impl_into_argument! {
    // PostgreSQL refuses text with a zero byte. Only a value that is looked up can have one, because
    // JSON escapes it in stored documents.
    &str => Text |text| text.replace('\0', "\u{fffd}");
    String => Text |text| text.replace('\0', "\u{fffd}");
    Time => Number |time| time.0.try_into().unwrap_or(i64::MAX);
    usize => Number |number| number.try_into().unwrap_or(i64::MAX);
}
