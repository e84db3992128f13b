//! The body of one step's function. It takes its places as arguments, so that identical layers share it.

use indexmap::IndexMap;
use sofie_base::ElementType;
use sofie_core::ir::code::{Access, Piece};
use sofie_core::ir::{Call, Tensor, ValueId};
use sofie_core::{Dim, Result};

use super::arguments::Arguments;
use super::graph::Emitter;
use super::scalar::{literal, stored_type};
use crate::schedule::{Step, Target, Work};

/// A function's body, and what a call of it needs.
pub struct Function {
    /// What it does, in a word.
    pub kernel: String,
    pub body: String,
    /// The values whose places it takes.
    pub operands: Vec<ValueId>,
    pub sizes: Vec<Dim>,
    pub arguments: Arguments,
    pub flops: Dim,
}

/// A body while it is written.
pub struct Body<'a, 'p> {
    pub emitter: &'a mut Emitter<'p>,
    arguments: Arguments,
    /// The variable of each size, by the size and the method that converts it.
    sizes: IndexMap<(Dim, &'static str), String>,
    /// Each tensor's value, variable and statement.
    reads: Vec<(ValueId, String, String)>,
    writes: Vec<(ValueId, String, String)>,
}

/// `reused` is the operand whose place the first output has taken.
pub fn function(emitter: &mut Emitter, step: &Step, reused: Option<usize>) -> Result<Function> {
    let mut arguments = Arguments::default();
    let mut view = |x: &Tensor| arguments.view(x, &emitter.divided);
    let reads: Vec<Tensor> = step.reads.iter().map(&mut view).collect();
    let writes: Vec<Target> =
        step.writes.iter().map(|y| Target { tensor: view(&y.tensor), len: y.len.clone() }).collect();
    let mut body = Body { emitter, arguments, sizes: IndexMap::new(), reads: Vec::new(), writes: Vec::new() };
    writes.iter().try_for_each(|target| body.write(target))?;
    let (kernel, mut work, flops) = match &step.work {
        Work::Copy => ("copy".into(), body.copy(&reads[0], &writes[0].tensor)?, Dim::ZERO),
        Work::Map(expr) => {
            let operations = expr.ops().iter().filter(|(op, _)| !op.operands().is_empty()).count();
            ("map".into(), body.map(expr, &reads, reused, &writes[0].tensor)?, writes[0].tensor.count() * operations)
        }
        Work::Call(call) => (kernel_name(call), body.call(call, &reads, reused)?, call.flops.clone()),
        Work::Sizes(dims) => ("sizes".into(), format!("y0.copy_from_slice(&{});", body.list(dims, "long")?), Dim::ZERO),
        Work::Bind(dims) => {
            let slots: Vec<String> = dims.iter().map(|dim| body.emitter.sizes.slot(dim)).collect();
            ("bind".into(), format!("f.bind(&[{}], {});", slots.join(", "), body.dense(&reads[0])?), Dim::ZERO)
        }
        Work::Check { .. } | Work::Test(_) | Work::Nothing => unreachable!("these are statements, not functions"),
    };
    if body.emitter.options.profile && !flops.has_overflowed() {
        work += &format!("f.count({});", body.size(&flops, "long")?);
    }
    body.finish(kernel, &work, flops)
}

/// The words of the first path into the runtime that a call names.
fn kernel_name(call: &Call) -> String {
    let texts = call.pieces.iter().filter_map(|piece| if let Piece::Rust(text) = piece { Some(text) } else { None });
    let text: String = texts.map(String::as_str).collect();
    let mut paths = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':');
    let path = paths
        .find_map(|path| {
            ["kernels::", "reference::", "runtime::engine::"].iter().find_map(|root| path.strip_prefix(root))
        })
        .unwrap_or("call");
    let mut words: Vec<String> = path.split("::").map(str::to_ascii_lowercase).collect();
    words.retain(|word| !["", "run", "new", "finish"].contains(&word.as_str()));
    words.dedup_by(|later, earlier| later.contains(&*earlier).then(|| *earlier = later.clone()).is_some());
    words.join("_")
}

impl Body<'_, '_> {
    fn finish(mut self, kernel: String, work: &str, flops: Dim) -> Result<Function> {
        let operands = || self.reads.iter().chain(&self.writes);
        let variables: Vec<&str> = operands().map(|(_, variable, _)| variable.as_str()).collect();
        let mut body = format!("let [{}] = f.places()?;", variables.join(", "));
        for ((dim, method), variable) in &self.sizes {
            let end = if *method == "offset" { "" } else { "?" };
            body +=
                &format!("let {variable} = {}.{method}(){end};", self.emitter.sizes.in_step(dim, &mut self.arguments)?);
        }
        body.extend(self.writes.iter().chain(&self.reads).map(|(_, _, statement)| statement.as_str()));
        body += &format!("{work} Ok(())");
        let (operands, sizes) =
            (operands().map(|(value, ..)| *value).collect(), self.sizes.keys().map(|(dim, _)| dim.clone()).collect());
        Ok(Function { kernel, body, operands, sizes, arguments: self.arguments, flops })
    }

    /// A size as what this method of `Int` gives.
    pub fn size(&mut self, dim: &Dim, method: &'static str) -> Result<String> {
        Ok(match dim.fixed() {
            Some(number) if method == "offset" => number.max(0).to_string(),
            // A number that a target of 32 bits cannot hold must be an error of the run, not of the build.
            Some(number)
                if method == "long" || i32::try_from(number).is_ok() && (number >= 0 || method == "signed") =>
            {
                number.to_string()
            }
            _ => {
                let variable = format!("n{}", self.sizes.len());
                self.sizes.entry((dim.clone(), method)).or_insert(variable).clone()
            }
        })
    }

    pub fn list(&mut self, dims: &[Dim], method: &'static str) -> Result<String> {
        Ok(format!("[{}]", dims.iter().map(|dim| self.size(dim, method)).collect::<Result<Vec<_>>>()?.join(", ")))
    }

    pub fn type_name(&mut self, ty: ElementType) -> String {
        self.emitter.uses_type(ty);
        stored_type(ty)
    }

    /// Lends the whole value of a target as `y0`, `y1` and so on.
    fn write(&mut self, Target { tensor, len }: &Target) -> Result<()> {
        let (y, ty, len) = (format!("y{}", self.writes.len()), self.type_name(tensor.ty), self.size(len, "size")?);
        self.writes.push((tensor.value, y.clone(), format!("let {y} = f.write::<{ty}>({y}, {len})?;")));
        Ok(())
    }

    fn read(&mut self, tensor: &Tensor, offset: &Dim, len: &Dim) -> Result<String> {
        let (x, ty) = (format!("x{}", self.reads.len()), self.type_name(tensor.ty));
        let (offset, len) = (self.size(offset, "offset")?, self.size(len, "size")?);
        self.reads.push((tensor.value, x.clone(), format!("let {x} = f.read::<{ty}>({x}, {offset}, {len})?;")));
        Ok(x)
    }

    /// The slice of a tensor that has no gaps.
    pub fn dense(&mut self, x: &Tensor) -> Result<String> {
        self.read(x, &x.offset, &x.count())
    }

    /// The `Strided` of a tensor.
    pub fn strided(&mut self, x: &Tensor) -> Result<String> {
        let all = self.read(x, &Dim::ZERO, &self.emitter.values[x.value].len.clone())?;
        let (offset, strides) = (self.size(&x.offset, "offset")?, self.list(&x.strides, "signed")?);
        if let Some((.., statement)) = self.reads.last_mut() {
            *statement += &format!("let strides = {strides}; let {all} = view({all}, {offset}, &strides);");
        }
        Ok(all)
    }

    fn call(&mut self, call: &Call, inputs: &[Tensor], reused: Option<usize>) -> Result<String> {
        self.emitter.uses_call(call);
        let (mut text, mut input, mut output) = (String::new(), 0, 0);
        for piece in &call.pieces {
            text += &match piece {
                Piece::Rust(rust) => rust.clone(),
                Piece::Size(dim) => self.size(dim, "size")?,
                Piece::Signed(dim) => self.size(dim, "signed")?,
                Piece::Long(dim) => self.size(dim, "long")?,
                Piece::Number(value, ty) => {
                    self.emitter.uses_type(*ty);
                    literal(*value, *ty)
                }
                Piece::Type(ty) => self.type_name(*ty),
                Piece::Lanes(expr) => self.emitter.lanes(expr),
                Piece::Input(Access::Strided) => self.strided(&inputs[input])?,
                Piece::Input(Access::Reusable) if reused == Some(input) => "None".into(),
                Piece::Input(Access::Reusable) => format!("Some({})", self.dense(&inputs[input])?),
                Piece::Input(_) => self.dense(&inputs[input])?,
                Piece::Output => format!("y{output}"),
            };
            input += usize::from(matches!(piece, Piece::Input(_)));
            output += usize::from(*piece == Piece::Output);
        }
        Ok(text + ";")
    }
}
