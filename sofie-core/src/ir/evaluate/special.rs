//! Hands each operation of the long tail to its family, and computes the searches and those that have none.

use sofie_base::Complex;
use sofie_base::ElementType::{self, F32};
use sofie_base::reference::{determinant, hash, index, inverse, lookup, quantize, random, search, sort};

use super::numbers::{Numbers, each, part_type};
use super::{Evaluator, text_of};
use crate::fallible::zeros;
use crate::ir::*;
use crate::{Error, Result};

impl Evaluator<'_> {
    pub(super) fn special(&mut self, special: &Special, outputs: &[Tensor]) -> Result<()> {
        if let Special::Custom(custom) = special {
            let function = &custom.function;
            return Err(Error::unsupported(format!("the custom operator {function:?} runs only in compiled code")));
        }
        let y = &outputs[0];
        match special {
            Special::IsNonZero(op) => {
                let mut flags = self.zeros(y)?;
                search::is_nonzero(bytemuck::cast_slice::<_, Complex<f64>>(&self.complex_parts(&op.x)?), &mut flags);
                self.write(y, flags)
            }
            Special::CountTrue(op) => {
                let mut count = vec![0];
                search::count(&self.bytes(&op.flags)?, &mut count);
                self.write(y, count)
            }
            Special::TrueIndices(op) => {
                let mut indices = self.zeros(y)?;
                search::coordinates(&self.bytes(&op.flags)?, &self.sizes(&op.flags.shape)?, &mut indices);
                self.write(y, indices)
            }
            Special::CheckRange(op) => {
                let mut copy = self.zeros(y)?;
                index::within(&self.elements(&op.x)?, self.long(&op.most)?, op.message, &mut copy)?;
                self.write(y, copy)
            }
            Special::Unique(op) => self.unique(op, outputs),
            Special::Lookup(op) => self.lookup(op, y),
            Special::MaxPoolIndices(op) if op.x.ty.is_float() => self.max_pool_indices::<f64>(op, y),
            Special::MaxPoolIndices(op) => self.max_pool_indices::<i128>(op, y),
            Special::SpreadToMaxima(op) => self.spread_to_maxima(op, y),
            Special::RecurrentGradient(op) => self.recurrent_gradient(op, outputs),
            Special::MaxUnpool(op) => self.max_unpool(op, y),
            Special::Col2Im(op) if y.ty.is_float() => self.col2im::<f64>(op, y),
            Special::Col2Im(op) => self.col2im::<i128>(op, y),
            Special::DeformedTaps(op) => self.deformed_taps(op, y),
            Special::RoiAlign(op) if y.ty == F32 => self.roi_align::<f32>(op, y),
            Special::RoiAlign(op) => self.roi_align::<f64>(op, y),
            Special::MaxRoiPool(op) if y.ty == F32 => self.max_roi_pool::<f32>(op, y),
            Special::MaxRoiPool(op) => self.max_roi_pool::<f64>(op, y),
            Special::NonMaxSuppression(op) => self.suppress(op, outputs),
            Special::WriteCache(op) => self.write_cache(op, y),
            Special::LinearAttention(op) => self.linear_attention(op, outputs),
            Special::QuantizeDynamically(op) => self.quantize_dynamically(op, outputs),
            Special::OneHot(op) => self.one_hot(op, y),
            Special::BestScore(op) => self.best_score(op, y),
            Special::Probit(op) => self.probit(op, y),
            Special::SquaredDistances(op) => self.distances(op, y),
            Special::PairwiseWins(op) => self.pairwise_wins(op, y),
            Special::PairwiseCoupling(op) => self.pairwise_coupling(op, y),
            Special::CountNgrams(op) => self.count_ngrams(op, y),
            Special::JoinStrings(op) => self.join_strings(op, y),
            Special::ChangeCase(op) => self.change_case(op, y),
            Special::KeepStrings(op) => self.keep_strings(op, y),
            Special::ParseNumbers(op) => self.parse_numbers(op, y),
            Special::PrintNumbers(op) => self.print_numbers(op, y),
            Special::FullMatch(op) => self.full_match(op, y),
            Special::CountTokens(op) => self.count_tokens(op, outputs),
            Special::Tokenize(op) => self.tokenize(op, y),
            Special::Determinant(op) => self.determinant(op, y),
            Special::Inverse(op) => self.inverse(op, y),
            Special::MurmurHash(op) => self.murmur_hash(op, y),
            Special::Random(op) if y.ty == F32 => self.random::<f32>(op, y),
            Special::Random(op) => self.random::<f64>(op, y),
            Special::Multinomial(op) => self.multinomial(op, y),
            Special::Custom(_) => unreachable!("it is refused above"),
        }
    }

    /// Numbers in the order of the elements. A complex number has two, and a string is in the order of its handle.
    fn sort_keys(&self, x: &Tensor) -> Result<Vec<u64>> {
        Numbers::read(part_type(x.ty), &self.bytes(x)?)?.sort_keys(part_type(x.ty))
    }

    fn unique(&mut self, Unique { x, sorted }: &Unique, outputs: &[Tensor]) -> Result<()> {
        let keys = if x.ty == ElementType::String { self.alphabetical_ranks(x)? } else { self.sort_keys(x)? };
        let list = || self.zeros(&outputs[0]);
        let mut results = [list()?, list()?, list()?, vec![0]];
        sort::unique(&keys, |key| key, *sorted, &mut list()?, results.each_mut().map(Vec::as_mut_slice));
        outputs.iter().zip(results).try_for_each(|(y, list)| self.write(y, list))
    }

    fn lookup(&mut self, Lookup { x, keys, values }: &Lookup, y: &Tensor) -> Result<()> {
        let (x, keys) = (self.sort_keys(x)?, self.sort_keys(keys)?);
        let positions = each!(x, |x| lookup::index_of(&keys, x).unwrap_or(keys.len()));
        self.write_gathered(y, &self.bytes(values)?, &positions)
    }

    fn quantize_dynamically(&mut self, op: &QuantizeDynamically, outputs: &[Tensor]) -> Result<()> {
        let (mut values, mut scale, mut zero) = (self.zeros(&outputs[0])?, [0f32], vec![0]);
        quantize::quantize_dynamically(&self.elements(&op.x)?, &mut values, &mut scale, &mut zero);
        self.write(&outputs[0], values)?;
        self.write_floats(&outputs[1], &scale)?;
        self.write(&outputs[2], zero)
    }

    fn determinant(&mut self, Determinant { x }: &Determinant, y: &Tensor) -> Result<()> {
        let ([size], mut results) = (self.last_sizes(x)?, self.zeros::<f64>(y)?);
        let mut scratch = zeros(determinant::determinants_scratch(results.len(), size))?;
        determinant::determinants(&self.numbers(x)?, size, &mut results, &mut scratch);
        self.write_numbers(y, results)
    }

    fn inverse(&mut self, Inverse { x }: &Inverse, y: &Tensor) -> Result<()> {
        let ([size], mut results) = (self.last_sizes(x)?, self.zeros::<f64>(y)?);
        let mut scratch = zeros(inverse::inverses_scratch(results.len(), size))?;
        inverse::inverses(&self.numbers(x)?, size, &mut results, &mut scratch);
        self.write_numbers(y, results)
    }

    fn murmur_hash(&mut self, MurmurHash { x, seed }: &MurmurHash, y: &Tensor) -> Result<()> {
        let hashes = if x.ty == ElementType::String {
            let handles = self.elements::<u32>(x)?;
            each!(handles, |handle| hash::murmur3(text_of(self.strings, handle).as_bytes(), *seed))
        } else {
            self.bytes(x)?.chunks_exact(x.ty.size()).map(|element| hash::murmur3(element, *seed)).collect()
        };
        self.write::<u32>(y, hashes)
    }

    /// Nodes without a seed draw other numbers than each other, but the same in every evaluation.
    fn seed(&mut self, given: Option<u64>) -> u64 {
        self.draws += 1;
        given.unwrap_or(!self.draws)
    }

    fn random<T: random::Drawn + bytemuck::Pod + Send>(&mut self, op: &Random, y: &Tensor) -> Result<()> {
        let (draw, mut drawn) = (if op.normal { random::normal } else { random::uniform }, self.zeros::<T>(y)?);
        draw(self.seed(op.seed), &mut drawn);
        self.write(y, drawn)
    }

    fn multinomial(&mut self, Multinomial { logits, seed }: &Multinomial, y: &Tensor) -> Result<()> {
        let ([classes], [samples], mut drawn) = (self.last_sizes(logits)?, self.last_sizes(y)?, self.zeros(y)?);
        random::multinomial(self.seed(*seed), &self.numbers(logits)?, &mut zeros(classes)?, samples, &mut drawn)?;
        self.write(y, drawn)
    }
}
