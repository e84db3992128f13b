//! Matmuls and convolutions with an epilogue: work that their kernels do on each result while it is at hand.

use sofie_base::ElementType::F32;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::expr::Expr;
use sofie_core::ir::{Conv, MatMul, Node, Target, Tensor};
use sofie_core::{Result, records};

use super::conv::Method;

records! {
    /// `activation(clamp(sums × scales + bias + residual))`, in which each part may be absent.
    #[derive(Default)]
    pub struct Epilogue {
        /// Turns sums of `i32` into `f32`. It has a value for each column or channel, and so has the bias.
        scales: Option<Tensor>,
        bias: Option<Tensor>,
        /// It has the shape of the output.
        residual: Option<Tensor>,
        /// The residual counts times this one number. It comes only with a zero point, and lets the residual be `u8`.
        residual_scale: Option<Tensor>,
        clamp: Option<[f32; 2]>,
        /// It has one input, and runs on vectors of `f32`.
        activation: Option<Expr>,
        /// With it, the result is rounded, added to this, and saturated to 8 bits.
        zero_point: Option<Tensor>,
    }

    /// Its bias is in the epilogue.
    pub struct FusedMatMul {
        matmul: MatMul,
        epilogue: Epilogue,
    }

    /// Its bias is in the epilogue.
    pub struct FusedConv {
        conv: Conv,
        /// Whether only the maximum of each 2 × 2 square of the last two axes is kept, before the epilogue.
        pooled: bool,
        epilogue: Epilogue,
        /// The method, if a fusion has already settled it.
        method: Option<Method>,
    }
}

impl FusedMatMul {
    pub fn new(mut matmul: MatMul) -> Self {
        Self { epilogue: Epilogue { bias: matmul.bias.take(), ..Epilogue::default() }, matmul }
    }
}

impl FusedConv {
    pub fn new(mut conv: Conv) -> Self {
        Self { epilogue: Epilogue { bias: conv.bias.take(), ..Epilogue::default() }, conv, pooled: false, method: None }
    }
}

impl Epilogue {
    /// Applies it to floats by a map, for a kernel that cannot do so itself. The bias lies along `axis`.
    pub fn apply(&self, b: &mut Builder, y: &Tensor, axis: usize) -> Result<Tensor> {
        let bias = self.bias.as_ref().map(|bias| bias.along(axis, y.rank()));
        let terms: Vec<Tensor> = [Some(y.clone()), bias, self.residual.clone()].into_iter().flatten().collect();
        let y = b.map_all(&terms, |terms| {
            let sum = terms[1..].iter().fold(terms[0], |sum, &term| sum + term);
            self.clamp.map_or(sum, |[low, high]| sum.clamp(low, high))
        })?;
        self.activation.as_ref().map_or(Ok(y.clone()), |activation| b.map_expr(activation, &[y]))
    }
}

/// A copy of a fused matmul or convolution, whose epilogue is about to take in the map after it.
pub struct Growing {
    layer: Layer,
    /// The output as the layer writes it.
    pub written: Tensor,
}

enum Layer {
    MatMul(Box<FusedMatMul>),
    Conv(Box<FusedConv>),
}

impl Growing {
    /// The layer that writes the input `x` of a map with this `output`, if it can write that output instead.
    pub fn before(b: &Builder, x: &Tensor, output: &Tensor) -> Option<Self> {
        let node: &Node = b.elementwise_producer(x, output)?;
        let layer = match node.get::<FusedMatMul>() {
            Some(matmul) => Layer::MatMul(matmul.clone().into()),
            None => Layer::Conv(node.get::<FusedConv>()?.clone().into()),
        };
        Some(Self { layer, written: node.outputs[0].clone() })
    }

    pub fn epilogue(&mut self) -> &mut Epilogue {
        match &mut self.layer {
            Layer::MatMul(matmul) => &mut matmul.epilogue,
            Layer::Conv(conv) => &mut conv.epilogue,
        }
    }

    pub fn writes_floats(&self) -> bool {
        self.written.ty == F32
    }

    /// Whether it is a convolution with a group for each channel.
    pub fn is_depthwise(&self) -> bool {
        matches!(&self.layer, Layer::Conv(fused) if fused.conv.weights.values.shape[1].is(1))
    }

    /// The axis of the output that has the columns or the channels.
    pub fn channel_axis(&self) -> usize {
        match self.layer {
            Layer::MatMul(_) => self.written.rank() - 1,
            Layer::Conv(_) => 1,
        }
    }

    /// Puts the layer in the place of the map, whose input `x` it used to write.
    pub fn replace_map(self, b: &mut Builder, x: &Tensor, output: &Tensor) {
        let layer = match self.layer {
            Layer::MatMul(matmul) => Target::new(*matmul),
            Layer::Conv(conv) => Target::new(*conv),
        };
        b.absorb_producer(x, layer, Tensor { value: output.value, ty: output.ty, ..self.written });
    }
}
