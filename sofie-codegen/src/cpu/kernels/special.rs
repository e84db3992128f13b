//! What the kernels of the long tail need.

use sofie_base::ElementType::{self, F64};
use sofie_core::ir::fields::Operation;
use sofie_core::ir::{CountNgrams, Lookup, Special, Tensor};
use sofie_core::{Dim, records};

use super::Properties;

records! {
    /// A lookup with a hash table of its keys.
    pub struct HashedLookup {
        lookup: Lookup,
        slots: Tensor,
    }

    /// The counting of n-grams with a hash table of the edges of their trie.
    pub struct HashedNgrams {
        count: CountNgrams,
        slots: Tensor,
    }
}

impl Properties for HashedLookup {
    fn feature(&self) -> Option<&'static str> {
        self.operands().iter().any(|x| x.ty == ElementType::String).then_some("strings")
    }
}

impl Properties for HashedNgrams {}

impl Properties for Special {
    fn scratch_bytes(&self, outputs: &[Tensor]) -> Dim {
        match self {
            Self::NonMaxSuppression(nms) => &nms.boxes.shape[1] * 8 + (&nms.most_per_class + 1) * 20,
            Self::LinearAttention(attention) => (&attention.state.shape[2] + &attention.state.shape[3]) * 8,
            Self::PairwiseCoupling(_) => &outputs[0].shape[1] * &outputs[0].shape[1] * 4,
            Self::Determinant(determinant) => determinant.x.shape.iter().rev().take(2).product::<Dim>() * F64.size(),
            Self::Inverse(inverse) => inverse.x.shape.iter().rev().take(2).product::<Dim>() * 2 * F64.size(),
            Self::Multinomial(multinomial) => &multinomial.logits.shape[1] * F64.size(),
            _ => Dim::ZERO,
        }
    }

    fn flops(&self, _: &[Tensor]) -> Dim {
        let Self::LinearAttention(attention) = self else { return Dim::ZERO };
        let (steps, group) = (&attention.queries.shape[2], &attention.queries.shape[3]);
        attention.state.count() * steps * (group * 2 + 4)
    }

    fn feature(&self) -> Option<&'static str> {
        match self {
            Self::FullMatch(_) => Some("regex"),
            Self::CountTokens(count) if !count.tokenizer.patterns.is_empty() => Some("regex"),
            Self::Tokenize(tokenize) if !tokenize.tokenizer.patterns.is_empty() => Some("regex"),
            _ => self.operands().iter().any(|x| x.ty == ElementType::String).then_some("strings"),
        }
    }

    fn initial(&self) -> Option<&Tensor> {
        match self {
            Self::WriteCache(write) => Some(&write.cache),
            Self::LinearAttention(attention) => Some(&attention.state),
            _ => None,
        }
    }
}
