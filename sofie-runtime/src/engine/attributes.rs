//! The attributes of a node, as the function of a custom operator gets them.

/// The attributes of the node for which the function of a custom operator is called.
///
/// Each method gives `None` if the node has no attribute of that name and type.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes(#[doc(hidden)] pub &'static [(&'static str, Attribute)]);

#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub enum Attribute {
    Int(i64),
    Float(f32),
    String(&'static str),
    Ints(&'static [i64]),
    Floats(&'static [f32]),
    Strings(&'static [&'static str]),
}

macro_rules! getters {
    ($($(#[$doc:meta])* $method:ident: $variant:ident($type:ty);)*) => {
        impl Attributes {$(
            $(#[$doc])*
            #[inline]
            pub fn $method(self, name: &str) -> Option<$type> {
                match self.0.iter().find(|(key, _)| *key == name)? {
                    (_, Attribute::$variant(value)) => Some(*value),
                    _ => None,
                }
            }
        )*}
    };
}

getters! {
    /// An integer.
    int: Int(i64);
    /// A float.
    float: Float(f32);
    /// A text.
    string: String(&'static str);
    /// A list of integers, or the elements of a tensor of `i64` in row-major order.
    ints: Ints(&'static [i64]);
    /// A list of floats, or the elements of a tensor of `f32` in row-major order.
    floats: Floats(&'static [f32]);
    /// A list of texts.
    strings: Strings(&'static [&'static str]);
}
