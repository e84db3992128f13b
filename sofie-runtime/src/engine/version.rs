//! What a generated file asks of the runtime that it is compiled with.

const fn is_same(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
}

pub const fn is_version(version: &str) -> bool {
    is_same(version, env!("CARGO_PKG_VERSION"))
}

/// Whether a feature that generated code can need is on.
pub const fn has_feature(name: &str) -> bool {
    macro_rules! any {
        ($($feature:literal)*) => { $(cfg!(feature = $feature) && is_same(name, $feature))||* };
    }
    any!("alloc" "half" "profile" "regex" "std" "strings")
}

/// Fails to compile unless the runtime has this version and these features.
#[doc(hidden)]
#[macro_export]
macro_rules! require {
    ($version:literal $(, $feature:literal)*) => {
        const _: () = {
            ::core::assert!(
                $crate::engine::is_version($version),
                ::core::concat!("this file was generated for sofie-runtime ", $version, ": regenerate it with the sofie of your runtime's version")
            );
            $(::core::assert!(
                $crate::engine::has_feature($feature),
                ::core::concat!("this model needs the feature \"", $feature, "\" of sofie-runtime: add it in Cargo.toml")
            );)*
        };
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
