//! The body of one step's function. It takes its places as arguments, so that identical layers share it.

use indexmap::IndexMap;
use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};
use sofie_base::ElementType;
use sofie_core::ir::expr::Scalar;
use sofie_core::ir::{Tensor, ValueId};
use sofie_core::{Dim, Result};

use super::arguments::Arguments;
use super::graph::Emitter;
use super::scalar::{literal, stored_type};
use super::tokens::{array, number, option};
use crate::schedule::{Step, Work, Write};

/// A function's body, and what a call of it needs.
pub struct Function {
    /// What it does, in a word.
    pub label: String,
    pub body: TokenStream,
    /// The values whose places it takes.
    pub operands: Vec<ValueId>,
    pub sizes: Vec<Dim>,
    pub arguments: Arguments,
    pub flops: Dim,
}

/// The Rust type in which a step wants a size.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SizeType {
    Usize,
    /// A `usize` that is 0 if the size is negative, as the offset of a view without elements may be.
    Offset,
    Isize,
    I64,
}

/// A slice that the frame lends to the step.
struct Loan {
    value: ValueId,
    variable: Ident,
    statement: TokenStream,
}

/// A body while it is written. The methods that name a tensor also add the statement that borrows it.
pub struct Body<'a, 'p> {
    pub emitter: &'a mut Emitter<'p>,
    /// The operand that the first output lies over.
    reused: Option<ValueId>,
    arguments: Arguments,
    sizes: IndexMap<(Dim, SizeType), Ident>,
    reads: Vec<Loan>,
    writes: Vec<Loan>,
}

/// `reused` is the operand whose place the first output has taken.
pub fn function(emitter: &mut Emitter, step: &Step, reused: Option<ValueId>) -> Result<Function> {
    let (arguments, sizes, reads, writes) = Default::default();
    let mut body = Body { emitter, reused, arguments, sizes, reads, writes };
    let outputs: Vec<Tensor> = step.writes.iter().map(|write| body.write(write)).collect();
    let (label, mut work, flops) = match &step.work {
        Work::Copy(x) => ("copy".into(), body.copy(x, &outputs[0]), Dim::ZERO),
        Work::Kernel(kernel) => {
            let properties = kernel.properties();
            body.emitter.reserve(properties.feature(), &properties.scratch_bytes(&outputs));
            let call = body.kernel(kernel, &outputs)?;
            (properties.label(), quote!(#call;), properties.flops(&outputs))
        }
        Work::Sizes(sizes) => {
            let sizes = array(sizes.iter().map(|size| body.long(size)));
            ("sizes".into(), quote!(y0.copy_from_slice(&#sizes);), Dim::ZERO)
        }
        Work::Bind(bind) => {
            let slots = array(bind.parameters.iter().map(|parameter| body.emitter.sizes.slot(parameter)));
            let x = body.dense(&bind.x);
            ("bind".into(), quote!(f.bind(&#slots, #x);), Dim::ZERO)
        }
        Work::Check(_) | Work::Test(_) => unreachable!("these are statements, not functions"),
    };
    if body.emitter.options.profile && !flops.has_overflowed() {
        let flops = body.long(&flops);
        work.extend(quote!(f.count(#flops);));
    }
    body.finish(label, &work, flops)
}

impl Body<'_, '_> {
    fn finish(mut self, label: String, work: &TokenStream, flops: Dim) -> Result<Function> {
        let loans = || self.reads.iter().chain(&self.writes);
        let places = array(loans().map(|loan| &loan.variable));
        let mut body = quote!(let #places = f.places()?;);
        for ((dim, ty), variable) in &self.sizes {
            let int = self.emitter.sizes.in_step(dim, &mut self.arguments)?;
            body.extend(match ty {
                SizeType::Usize => quote!(let #variable = #int.size()?;),
                SizeType::Offset => quote!(let #variable = #int.offset();),
                SizeType::Isize => quote!(let #variable = #int.signed()?;),
                SizeType::I64 => quote!(let #variable = #int.long()?;),
            });
        }
        // A frame lends all that is written before anything that is read.
        body.extend(self.writes.iter().chain(&self.reads).map(|loan| loan.statement.clone()));
        body.extend(quote!(#work Ok(())));
        let operands = loans().map(|loan| loan.value).collect();
        let sizes = self.sizes.keys().map(|(dim, _)| dim.clone()).collect();
        Ok(Function { label, body, operands, sizes, arguments: self.arguments, flops })
    }

    fn size_as(&mut self, dim: &Dim, ty: SizeType) -> TokenStream {
        // A number that a target of 32 bits cannot hold must be an error of the run, not of the build.
        let fixed = dim.fixed().and_then(|fixed| match ty {
            SizeType::Usize => (0..=i32::MAX.into()).contains(&fixed).then_some(fixed),
            SizeType::Offset => (fixed <= i32::MAX.into()).then_some(fixed.max(0)),
            SizeType::Isize => i32::try_from(fixed).is_ok().then_some(fixed),
            SizeType::I64 => Some(fixed),
        });
        if let Some(fixed) = fixed {
            return number(fixed).into_token_stream();
        }
        let variable = format_ident!("n{}", self.sizes.len());
        self.sizes.entry((dim.clone(), ty)).or_insert(variable).to_token_stream()
    }

    /// A `usize`.
    pub fn size(&mut self, dim: impl Into<Dim>) -> TokenStream {
        self.size_as(&dim.into(), SizeType::Usize)
    }

    /// An `isize`.
    pub fn signed(&mut self, dim: &Dim) -> TokenStream {
        self.size_as(dim, SizeType::Isize)
    }

    /// An `i64`.
    pub fn long(&mut self, dim: &Dim) -> TokenStream {
        self.size_as(dim, SizeType::I64)
    }

    /// An array of `usize`.
    pub fn sizes(&mut self, dims: impl IntoIterator<Item = impl Into<Dim>>) -> TokenStream {
        array(dims.into_iter().map(|dim| self.size(dim)))
    }

    /// An array of `isize`.
    pub fn strides(&mut self, dims: &[Dim]) -> TokenStream {
        array(dims.iter().map(|dim| self.signed(dim)))
    }

    /// The offset of a view into `value`. One of very many is an argument, so that the steps can share a function.
    pub fn offset(&mut self, value: ValueId, offset: &Dim) -> TokenStream {
        let is_passed = self.emitter.divided.contains(&value) && !offset.is(0);
        let offset = if is_passed { self.arguments.pass(offset) } else { offset.clone() };
        self.size_as(&offset, SizeType::Offset)
    }

    pub fn element_type(&mut self, ty: ElementType) -> TokenStream {
        self.emitter.uses_type(ty);
        stored_type(ty)
    }

    pub fn literal(&mut self, value: impl Into<Scalar>, ty: ElementType) -> TokenStream {
        self.emitter.uses_type(ty);
        literal(value.into().cast(ty), ty)
    }

    /// The value whose place `value` lies in, and where in that.
    fn location(&self, value: ValueId) -> (ValueId, Dim) {
        self.emitter.plan.parts.get(&value).map_or((value, Dim::ZERO), |part| (part.whole, part.offset.clone()))
    }

    /// Lends what a step writes as `y0`, `y1` and so on. The result is the view within that slice.
    ///
    /// A view without gaps gets only its own elements, so that the step may read other parts of the same value.
    fn write(&mut self, Write { tensor, len }: &Write) -> Tensor {
        let (variable, ty) = (format_ident!("y{}", self.writes.len()), self.element_type(tensor.ty));
        let (whole, mut start) = self.location(tensor.value);
        let total = if whole == tensor.value { len.clone() } else { self.emitter.values[whole].len.clone() };
        let (mut view, mut lent) = (tensor.clone(), len.clone());
        if tensor.memory_order().is_some() {
            (start, lent) = (start + std::mem::replace(&mut view.offset, Dim::ZERO), tensor.count());
        }
        let loan = if start.is(0) && lent == total {
            let len = self.size(total);
            quote!(f.write::<#ty>(#variable, #len)?)
        } else {
            let (total, start, len) = (self.size(total), self.offset(whole, &start), self.size(lent));
            quote!(f.write_part::<#ty>(#variable, #total, #start, #len)?)
        };
        self.writes.push(Loan { value: tensor.value, statement: quote!(let #variable = #loan;), variable });
        view
    }

    fn read(&mut self, x: &Tensor, offset: &Dim, len: Dim) -> Ident {
        let (variable, ty) = (format_ident!("x{}", self.reads.len()), self.element_type(x.ty));
        let (whole, start) = self.location(x.value);
        let (offset, len) = (self.offset(whole, &(start + offset)), self.size(len));
        let statement = quote!(let #variable = f.read::<#ty>(#variable, #offset, #len)?;);
        self.reads.push(Loan { value: x.value, variable: variable.clone(), statement });
        variable
    }

    /// The slice of a tensor that has no gaps.
    pub fn dense(&mut self, x: &Tensor) -> Ident {
        debug_assert!(x.memory_order().is_some(), "selection has left gaps in {x}");
        self.read(x, &x.offset, x.count())
    }

    /// An `Option` of [`Body::dense`].
    pub fn optional(&mut self, x: &Option<Tensor>) -> TokenStream {
        option(x.as_ref().map(|x| self.dense(x)))
    }

    /// The `Strided` of a tensor.
    pub fn strided(&mut self, x: &Tensor) -> Ident {
        let all = self.read(x, &Dim::ZERO, self.emitter.values[x.value].len.clone());
        let (offset, strides) = (self.offset(x.value, &x.offset), self.strides(&x.strides));
        if let Some(loan) = self.reads.last_mut() {
            loan.statement.extend(quote!(let strides = #strides; let #all = view(#all, #offset, &strides);));
        }
        all
    }

    /// Whether the first output lies over `x`, and so holds it at the start.
    pub fn is_reused(&self, x: &Tensor) -> bool {
        self.reused == Some(x.value)
    }

    /// `None` if the first output holds `x`, and else `Some` of its slice.
    pub fn unless_reused(&mut self, x: &Tensor) -> TokenStream {
        option((!self.is_reused(x)).then(|| self.dense(x)))
    }

    /// The one element of `x`.
    pub fn element(&mut self, x: &Tensor) -> TokenStream {
        if let Some(value) = self.emitter.values.literal(x) {
            return self.literal(value, x.ty);
        }
        let x = self.dense(x);
        quote!(#x[0])
    }
}
