//! Builder methods for structs of options.

/// For each `method: field = Type`, a method that sets the field. `Some(Type)` sets an optional
/// one, and `[Type]` a list.
#[doc(hidden)]
#[macro_export]
macro_rules! builders {
    () => {};
    ($method:ident: $field:ident = Some($type:ty), $($rest:tt)*) => {
        $crate::builders!(@method $method, $field, $type, Some($field.into()));
        $crate::builders!($($rest)*);
    };
    ($method:ident: $field:ident = [$type:ty], $($rest:tt)*) => {
        $crate::builders!(
            @method $method, $field, impl IntoIterator<Item = $type>,
            $field.into_iter().map(Into::into).collect()
        );
        $crate::builders!($($rest)*);
    };
    ($method:ident: $field:ident = $type:ty, $($rest:tt)*) => {
        $crate::builders!(@method $method, $field, $type, $field.into());
        $crate::builders!($($rest)*);
    };
    (@method $method:ident, $field:ident, $type:ty, $value:expr) => {
        #[doc = concat!("Sets [`", stringify!($field), "`](Self::", stringify!($field), ").")]
        #[must_use]
        pub fn $method(mut self, $field: $type) -> Self {
            self.$field = $value;
            self
        }
    };
}
