//! What a generated file asks of the runtime that it is compiled with.

/// Whether a feature that generated code can need is on.
pub const fn has_feature(name: &str) -> bool {
    macro_rules! any {
        ($($feature:literal)*) => { $(cfg!(feature = $feature) && name.eq_ignore_ascii_case($feature))||* };
    }
    any!("alloc" "half" "profile" "regex" "std" "strings")
}

/// Fails to compile unless the runtime has this version and these features.
///
/// The version is a pattern, which must change with the package's. A comparison of constants would come too late: its
/// error follows those for all the hidden items that an older file names and that are gone.
#[doc(hidden)]
#[macro_export]
macro_rules! require {
    ("0.2.0" $(, $feature:literal)*) => {
        const _: () = {
            $(::core::assert!(
                $crate::engine::has_feature($feature),
                ::core::concat!("this model needs the feature \"", $feature, "\" of sofie-runtime: add it in Cargo.toml")
            );)*
        };
    };
    ($version:literal $($features:tt)*) => {
        ::core::compile_error!(::core::concat!(
            "this file was generated for sofie-runtime ", $version,
            ": regenerate it with the sofie of your runtime's version, or pin sofie-runtime = \"=", $version, "\""
        ));
    };
}

/// Keeps its items only if the runtime has a heap.
#[cfg(feature = "alloc")]
#[doc(hidden)]
#[macro_export]
macro_rules! with_heap {
    ($($item:item)*) => { $($item)* };
}

/// Keeps its items only if the runtime has a heap.
#[cfg(not(feature = "alloc"))]
#[doc(hidden)]
#[macro_export]
macro_rules! with_heap {
    ($($item:item)*) => {};
}
