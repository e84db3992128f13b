//! Finds the operands and the attributes of a primitive by the names of its fields.
//!
//! A primitive is a plain struct, declared with [`records!`](crate::records). Each [`Tensor`] in it is an operand, and
//! all else is an attribute. So passes, the printer and the memory plan need no code for any one primitive.

use std::any::Any;
use std::fmt::Debug;

use sofie_base::ElementType;

use super::{Printer, Tensor};
use crate::Dim;

/// A part of a primitive.
pub trait Fields {
    /// Visits each tensor in it, in the order of the declaration.
    fn visit<'a>(&'a self, _visit: &mut dyn FnMut(&'a Tensor)) {}

    fn visit_mut<'a>(&'a mut self, _visit: &mut dyn FnMut(&'a mut Tensor)) {}

    /// Visits each size that is an attribute, and not those of its tensors.
    fn visit_sizes(&self, _visit: &mut dyn FnMut(&Dim)) {}

    fn visit_sizes_mut(&mut self, _visit: &mut dyn FnMut(&mut Dim)) {}

    /// Whether the printer leaves it out, as it does `None` and `false`.
    fn is_omitted(&self) -> bool {
        false
    }

    fn print(&self, printer: &mut Printer);
}

/// All that a node does: one of core's primitives, or an operation that a code generator has put in its place.
pub trait Operation: Fields + Any + Debug {
    /// The name of its type.
    fn name(&self) -> &'static str;

    fn boxed(&self) -> Box<dyn Operation>;

    fn operands(&self) -> Vec<&Tensor> {
        let mut operands = Vec::new();
        self.visit(&mut |x| operands.push(x));
        operands
    }

    fn operands_mut(&mut self) -> Vec<&mut Tensor> {
        let mut operands = Vec::new();
        self.visit_mut(&mut |x| operands.push(x));
        operands
    }
}

/// Declares structs whose fields are all public and are [`Fields`]. Each can be an [`Operation`] or a part of one.
#[doc(hidden)]
#[macro_export]
macro_rules! records {
    ($($(#[$meta:meta])* pub struct $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)*
        }

        impl $crate::ir::fields::Fields for $name {
            fn visit<'a>(&'a self, _visit: &mut dyn FnMut(&'a $crate::ir::Tensor)) {
                $($crate::ir::fields::Fields::visit(&self.$field, _visit);)*
            }

            fn visit_mut<'a>(&'a mut self, _visit: &mut dyn FnMut(&'a mut $crate::ir::Tensor)) {
                $($crate::ir::fields::Fields::visit_mut(&mut self.$field, _visit);)*
            }

            fn visit_sizes(&self, _visit: &mut dyn FnMut(&$crate::Dim)) {
                $($crate::ir::fields::Fields::visit_sizes(&self.$field, _visit);)*
            }

            fn visit_sizes_mut(&mut self, _visit: &mut dyn FnMut(&mut $crate::Dim)) {
                $($crate::ir::fields::Fields::visit_sizes_mut(&mut self.$field, _visit);)*
            }

            fn is_omitted(&self) -> bool {
                let omitted: &[bool] = &[$($crate::ir::fields::Fields::is_omitted(&self.$field)),*];
                !omitted.contains(&false)
            }

            fn print(&self, printer: &mut $crate::ir::Printer) {
                printer.record(&[$((stringify!($field), &self.$field)),*]);
            }
        }

        impl $crate::ir::fields::Operation for $name {
            fn name(&self) -> &'static str {
                stringify!($name)
            }

            fn boxed(&self) -> Box<dyn $crate::ir::fields::Operation> {
                Box::new(self.clone())
            }
        }
    )*};
}

/// Declares an enum of operations, in which each variant holds the type of its own name.
#[doc(hidden)]
#[macro_export]
macro_rules! operations {
    ($(#[$meta:meta])* pub enum $name:ident { $($variant:ident,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        pub enum $name {
            $($variant(Box<$variant>),)*
        }

        impl $name {
            /// What the variant holds.
            pub fn inner(&self) -> &dyn $crate::ir::fields::Operation {
                match self { $(Self::$variant(inner) => &**inner,)* }
            }

            pub fn inner_mut(&mut self) -> &mut dyn $crate::ir::fields::Operation {
                match self { $(Self::$variant(inner) => &mut **inner,)* }
            }
        }

        $(impl From<$variant> for $name {
            fn from(inner: $variant) -> Self {
                Self::$variant(Box::new(inner))
            }
        })*

        impl $crate::ir::fields::Fields for $name {
            fn visit<'a>(&'a self, visit: &mut dyn FnMut(&'a $crate::ir::Tensor)) {
                self.inner().visit(visit);
            }

            fn visit_mut<'a>(&'a mut self, visit: &mut dyn FnMut(&'a mut $crate::ir::Tensor)) {
                self.inner_mut().visit_mut(visit);
            }

            fn visit_sizes(&self, visit: &mut dyn FnMut(&$crate::Dim)) {
                self.inner().visit_sizes(visit);
            }

            fn visit_sizes_mut(&mut self, visit: &mut dyn FnMut(&mut $crate::Dim)) {
                self.inner_mut().visit_sizes_mut(visit);
            }

            fn print(&self, printer: &mut $crate::ir::Printer) {
                self.inner().print(printer);
            }
        }

        impl $crate::ir::fields::Operation for $name {
            fn name(&self) -> &'static str {
                self.inner().name()
            }

            fn boxed(&self) -> Box<dyn $crate::ir::fields::Operation> {
                Box::new(self.clone())
            }
        }
    };
}

/// Lets types that hold no tensor be fields. They print as `Debug` does.
#[doc(hidden)]
#[macro_export]
macro_rules! attributes {
    ($($type:ty),* $(,)?) => {$(
        impl $crate::ir::fields::Fields for $type {
            fn print(&self, printer: &mut $crate::ir::Printer) {
                printer.write(format_args!("{self:?}"));
            }
        }
    )*};
}

attributes!(usize, u32, u64, i64, f32, f64, String, &'static str);

impl Fields for Dim {
    fn visit_sizes_mut(&mut self, visit: &mut dyn FnMut(&mut Dim)) {
        visit(self);
    }

    fn visit_sizes(&self, visit: &mut dyn FnMut(&Dim)) {
        visit(self);
    }

    fn print(&self, printer: &mut Printer) {
        printer.write(format_args!("{self:?}"));
    }
}

impl Fields for ElementType {
    fn print(&self, printer: &mut Printer) {
        printer.write(self);
    }
}

impl Fields for bool {
    fn is_omitted(&self) -> bool {
        !self
    }

    fn print(&self, printer: &mut Printer) {
        printer.write(self);
    }
}

impl Fields for Tensor {
    fn visit<'a>(&'a self, visit: &mut dyn FnMut(&'a Tensor)) {
        visit(self);
    }

    fn visit_mut<'a>(&'a mut self, visit: &mut dyn FnMut(&'a mut Tensor)) {
        visit(self);
    }

    fn print(&self, printer: &mut Printer) {
        printer.operand(self);
    }
}

impl<T: Fields> Fields for Option<T> {
    fn visit<'a>(&'a self, visit: &mut dyn FnMut(&'a Tensor)) {
        self.as_slice().visit(visit);
    }

    fn visit_mut<'a>(&'a mut self, visit: &mut dyn FnMut(&'a mut Tensor)) {
        self.as_mut_slice().visit_mut(visit);
    }

    fn visit_sizes(&self, visit: &mut dyn FnMut(&Dim)) {
        self.as_slice().visit_sizes(visit);
    }

    fn visit_sizes_mut(&mut self, visit: &mut dyn FnMut(&mut Dim)) {
        self.as_mut_slice().visit_sizes_mut(visit);
    }

    fn is_omitted(&self) -> bool {
        self.is_none()
    }

    fn print(&self, printer: &mut Printer) {
        match self {
            Some(inner) => inner.print(printer),
            None => printer.write("none"),
        }
    }
}

impl<T: Fields> Fields for [T] {
    fn visit<'a>(&'a self, visit: &mut dyn FnMut(&'a Tensor)) {
        self.iter().for_each(|item| item.visit(visit));
    }

    fn visit_mut<'a>(&'a mut self, visit: &mut dyn FnMut(&'a mut Tensor)) {
        self.iter_mut().for_each(|item| item.visit_mut(visit));
    }

    fn visit_sizes(&self, visit: &mut dyn FnMut(&Dim)) {
        self.iter().for_each(|item| item.visit_sizes(visit));
    }

    fn visit_sizes_mut(&mut self, visit: &mut dyn FnMut(&mut Dim)) {
        self.iter_mut().for_each(|item| item.visit_sizes_mut(visit));
    }

    fn print(&self, printer: &mut Printer) {
        printer.write("[");
        printer.separated(self, |printer, item| item.print(printer));
        printer.write("]");
    }
}

macro_rules! lists {
    ($(impl[$($parameters:tt)*] $type:ty;)*) => {$(
        impl<$($parameters)*> Fields for $type {
            fn visit<'a>(&'a self, visit: &mut dyn FnMut(&'a Tensor)) {
                self[..].visit(visit);
            }

            fn visit_mut<'a>(&'a mut self, visit: &mut dyn FnMut(&'a mut Tensor)) {
                self[..].visit_mut(visit);
            }

            fn visit_sizes(&self, visit: &mut dyn FnMut(&Dim)) {
                self[..].visit_sizes(visit);
            }

            fn visit_sizes_mut(&mut self, visit: &mut dyn FnMut(&mut Dim)) {
                self[..].visit_sizes_mut(visit);
            }

            fn print(&self, printer: &mut Printer) {
                self[..].print(printer);
            }
        }
    )*};
}

lists! {
    impl[T: Fields] Vec<T>;
    impl[T: Fields, const N: usize] [T; N];
}
