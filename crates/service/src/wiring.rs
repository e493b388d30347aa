//! A shorthand for building the services.

/// Builds a service. A field with no value gets a clone of the variable of its name.
macro_rules! service {
    ($type:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        std::sync::Arc::new($type { $($field: service!(@value $field $($value)?)),* })
    };
    (@value $field:ident) => { $field.to_owned() };
    (@value $field:ident $value:expr) => { $value };
}

pub(crate) use service;
