//! Taking many fields of an object in one pass.

/// Declares a struct that has some fields of a JSON object. [`Json::get`](crate::json::Json::get) searches the object
/// anew for each key, so this is quicker where a reader needs most of them for most of its records.
///
/// ```
/// runlake_json::fields! {
///     struct Usage { input: "input_tokens", output: "output_tokens" }
/// }
///
/// let parsed = runlake_json::json::Parsed::new(r#"{"input_tokens": 7}"#);
/// let usage = Usage::new(parsed.root());
/// assert_eq!(usage.input.count(), Some(7));
/// assert!(!usage.output.exists());
/// ```
#[macro_export]
macro_rules! fields {
    ($(#[$about:meta])* $visibility:vis struct $name:ident { $($field:ident: $key:literal),* $(,)? }) => {
        $(#[$about])*
        #[derive(Default)]
        $visibility struct $name<'a> {
            $($visibility $field: $crate::json::Json<'a>,)*
        }

        impl<'a> $name<'a> {
            #[inline]
            $visibility fn new(object: $crate::json::Json<'a>) -> Self {
                if object.may_escape_keys() {
                    return Self::from_fn(|key| object.get(key));
                }
                let mut fields = Self::default();
                for (key, value) in object.raw_entries() {
                    // Of equal keys the first counts, as in `get`.
                    $(if key == $key.as_bytes() {
                        if !fields.$field.exists() {
                            fields.$field = value;
                        }
                        continue;
                    })*
                }
                fields
            }

            /// Each field is what `value` gives for its key.
            #[cold]
            $visibility fn from_fn(value: impl Fn(&str) -> $crate::json::Json<'a>) -> Self {
                Self { $($field: value($key),)* }
            }
        }
    };
}
