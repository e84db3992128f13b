//! Calls for matrix products, and their packed weights.

mod floats;
mod layers;
mod quantized;

use std::collections::{HashMap, HashSet};

use sofie_base::ElementType::F32;
use sofie_base::packing::weight_only::Format;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{Code, Epilogue, Primitive, Program, Tensor};
use sofie_core::{Dim, Error, Result, code, passes};

pub(super) use self::quantized::element;
use crate::Options;

/// What selection remembers from one product to the next.
pub struct Products<'a> {
    options: &'a Options,
    /// The packed form of some constants, so that weights that several nodes use stand once.
    packed: HashMap<(Packing, Vec<Tensor>), Tensor>,
    /// The constant matrices that products are going to have in panels.
    matrices: HashSet<Tensor>,
    /// The layers of each chain that has a kernel of its own.
    specialised: Vec<Vec<Code>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Packing {
    Panels,
    Layers,
    Bytes,
    Narrow(Format),
}

impl<'a> Products<'a> {
    /// Runs the passes that only suit the kernels for packed weights.
    pub fn prepare(program: &mut Program, options: &'a Options) -> Result<Self> {
        let mut matrices = HashSet::new();
        if options.optimize && !options.compact {
            passes::join_layers(program)?;
            program.body.visit(&mut |node| {
                if let (Primitive::MatMul(_), [_, weights, ..]) = (&node.primitive, &node.inputs[..]) {
                    let is_packed = weights.ty == F32 && weights.rank() == 2 && program.values.is_constant(weights);
                    matrices.extend(is_packed.then(|| weights.clone()));
                }
            });
        }
        Ok(Self { options, packed: HashMap::new(), matrices, specialised: Vec::new() })
    }

    /// What `pack` makes of `constants`, named after the first of them.
    fn packed(
        &mut self,
        b: &mut Builder,
        packing: Packing,
        constants: &[Tensor],
        pack: impl FnOnce(&mut Builder) -> Option<Tensor>,
    ) -> Option<Tensor> {
        let key = (packing, constants.to_vec());
        if !self.packed.contains_key(&key) {
            let packed = pack(b)?;
            b.name_after(&packed, &constants[0]);
            self.packed.insert(key.clone(), packed);
        }
        self.packed.get(&key).cloned()
    }
}

/// The runtime's `Epilogue` for a node with these inputs.
pub(super) fn epilogue_code(epilogue: &Epilogue, inputs: &[Tensor]) -> Code {
    let (mut code, [bias, residual]) = (code!("kernels::gemm::Epilogue::NONE"), epilogue.operands(inputs));
    code.append(bias.map(|bias| code!(".bias({})", bias)).unwrap_or_default());
    code.append(residual.map(|residual| code!(".residual({})", residual)).unwrap_or_default());
    code.append(clamp_code(epilogue.clamp));
    code
}

fn clamp_code(clamp: Option<[f32; 2]>) -> Code {
    match clamp {
        None => Code::default(),
        Some([0.0, f32::INFINITY]) => code!(".relu()"),
        Some([low, high]) => code!(".clamp({}, {})", low, high),
    }
}

/// `[m, k, n]` of a product.
fn sizes(a: &Tensor, y: &Tensor) -> [Dim; 3] {
    let last = y.rank() - 1;
    [a.shape[last - 1].clone(), a.shape[last].clone(), y.shape[last].clone()]
}

fn has_adjacent_columns(x: &Tensor) -> bool {
    x.strides[x.rank() - 1].is(1) || x.shape[x.rank() - 1].is_at_most(1)
}

fn no_memory() -> Error {
    Error::limit("cannot pack its weights: they are too large for the memory to be had")
}

fn flops(a: &Tensor, y: &Tensor) -> Dim {
    y.count() * &a.shape[a.rank() - 1] * 2
}
