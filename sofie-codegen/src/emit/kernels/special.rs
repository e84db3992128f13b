//! The calls of the kernels of classical models and of the long tail.

use proc_macro2::{Literal, TokenStream};
use quote::{ToTokens, quote};
use sofie_base::ElementType::{self, Complex64, Complex128};
use sofie_core::Result;
use sofie_core::ir::*;

use crate::cpu::kernels::{Forest, ForestKeys, ForestVotes, HashedLookup, HashedNgrams, PanelDistances};
use crate::emit::step::Body;
use crate::emit::tokens::{float32, option, variant};

fn seed(seed: Option<u64>) -> TokenStream {
    seed.map_or_else(|| quote!(cx.draw()), |seed| Literal::u64_unsuffixed(seed).into_token_stream())
}

impl Body<'_, '_> {
    pub(super) fn forest(&mut self, forest: &Forest, y: &Tensor) -> TokenStream {
        let ForestKeys { plain, negated, sets, members } = &forest.keys;
        let [plain, negated, sets, members] = [plain, negated, sets, members].map(|table| self.dense(table));
        let [trees, links, values] = [&forest.trees, &forest.links, &forest.values].map(|table| self.dense(table));
        let votes = option(forest.votes.as_ref().map(|ForestVotes { ranges, targets, weights }| {
            let [ranges, targets, weights] = [ranges, targets, weights].map(|table| self.dense(table));
            quote!(reference::trees::Votes { ranges: #ranges, targets: #targets, weights: #weights })
        }));
        let aggregate = variant(forest.aggregate);
        let tables = quote! {
            reference::trees::Forest {
                keys: reference::trees::Keys { plain: #plain, negated: #negated, sets: #sets, members: #members },
                trees: #trees, links: #links, values: #values, votes: #votes,
                aggregate: reference::trees::Aggregate::#aggregate,
            }
        };
        let (widths, x) = (self.sizes([&forest.x.shape[1], &y.shape[1]]), self.dense(&forest.x));
        quote!(kernels::trees::score(cx, #tables, #widths, #x, y0)?)
    }

    pub(super) fn distances(&mut self, PanelDistances { x, panels }: &PanelDistances, y: &Tensor) -> TokenStream {
        let (widths, x, panels) = (self.sizes([&x.shape[1], &y.shape[1]]), self.dense(x), self.dense(panels));
        quote!(kernels::svm::distances(cx.cpu, #x, #panels, #widths, y0))
    }

    pub(super) fn special(&mut self, special: &Special, outputs: &[Tensor]) -> Result<TokenStream> {
        if let Special::Custom(custom) = special {
            return self.custom(custom, outputs);
        }
        let y = &outputs[0];
        let width = |body: &mut Self| body.size(&y.shape[y.rank() - 1]);
        Ok(match special {
            Special::IsNonZero(op) => {
                let x = self.dense(&op.x);
                quote!(reference::search::is_nonzero(#x, y0))
            }
            Special::CountTrue(op) => {
                let flags = self.dense(&op.flags);
                quote!(reference::search::count(#flags, y0))
            }
            Special::TrueIndices(op) => {
                let (flags, shape) = (self.dense(&op.flags), self.sizes(&op.flags.shape));
                quote!(reference::search::coordinates(#flags, &#shape, y0))
            }
            Special::Unique(op) => self.unique(op),
            Special::CheckRange(op) => {
                let (x, most, message) = (self.dense(&op.x), self.long(&op.most), op.message);
                quote!(reference::index::within(#x, #most, #message, y0)?)
            }
            Special::Lookup(op) => {
                let [x, keys, values] = [&op.x, &op.keys, &op.values].map(|x| self.dense(x));
                quote!(reference::lookup::find(#x, #keys, #values, y0))
            }
            Special::MaxPoolIndices(op) => {
                let axes = self.windows(&op.windows, &op.x.shape[2..], &y.shape[2..]);
                let (column_major, x) = (op.column_major, self.dense(&op.x));
                quote!(reference::pool::arg_max(&#axes, #column_major, #x, y0)?)
            }
            Special::SpreadToMaxima(op) => {
                let last = op.x.rank() - 1;
                let axes = self.windows(&op.windows, &op.x.shape[1..last], &op.amounts.shape[2..=last]);
                let (channels, [x, amounts]) =
                    (self.size(&op.x.shape[last]), [&op.x, &op.amounts].map(|x| self.dense(x)));
                quote!(reference::pool::spread_to_maxima(&#axes, #channels, #x, #amounts, y0)?)
            }
            Special::RecurrentGradient(op) => self.recurrent_gradient(op),
            Special::MaxUnpool(op) => {
                let (axes, sizes) =
                    (self.windows(&op.windows, &op.covered, &op.x.shape[2..]), self.sizes(&y.shape[2..]));
                let (x, indices) = (self.dense(&op.x), self.dense(&op.indices));
                quote!(reference::pool::unpool(&#axes, &#sizes, #x, #indices, y0)?)
            }
            Special::Col2Im(op) => {
                let (x, axes) = (self.dense(&op.x), self.windows(&op.windows, &y.shape[2..], &op.positions));
                quote!(reference::im2col::col2im(#x, &#axes, y0))
            }
            Special::DeformedTaps(op) => self.deformed_taps(op, y),
            Special::RoiAlign(op) => {
                let (regions, samples, half_pixel, max) =
                    (self.regions(&op.image, op.scale, y), self.size(op.samples), op.half_pixel, op.max);
                let [image, boxes, images] = [&op.image, &op.boxes, &op.batch_indices].map(|x| self.dense(x));
                quote!(kernels::sampling::roi_align(cx.cpu, #regions, (#samples, #half_pixel, #max), #image, #boxes, #images, y0)?)
            }
            Special::MaxRoiPool(op) => {
                let (regions, image, boxes) =
                    (self.regions(&op.image, op.scale, y), self.dense(&op.image), self.dense(&op.boxes));
                quote!(reference::sampling::roi_max(#regions, #image, #boxes, y0)?)
            }
            Special::NonMaxSuppression(op) => self.suppression(op),
            Special::WriteCache(op) => {
                let sizes = self.sizes([&op.new.shape[1], &op.new.shape[2], &y.shape[2], &op.new.shape[3]]);
                let (new, starts) = (self.dense(&op.new), self.dense(&op.starts));
                let (strides, wraps) = (self.sizes(&y.strides[..3]), op.wraps);
                let steps = quote!(reference::cache::Steps { sizes: #sizes, strides: #strides, wraps: #wraps });
                quote!(reference::cache::write_steps(#new, #starts, #steps, y0, |old| cx.save(old))?)
            }
            Special::LinearAttention(op) => self.linear_attention(op),
            Special::QuantizeDynamically(op) => {
                let x = self.dense(&op.x);
                quote!(kernels::int8::quantize_dynamically(cx.cpu, #x, y0, y1, y2))
            }
            Special::OneHot(op) => {
                let (positions, width, strict) = (self.dense(&op.positions), width(self), op.strict);
                quote!(reference::lookup::one_hot(#positions, #width, #strict, y0)?)
            }
            Special::BestScore(op) => {
                let (scores, classes) = (self.dense(&op.scores), self.size(&op.scores.shape[1]));
                quote!(reference::scores::best(#scores, #classes, y0))
            }
            Special::Probit(op) => {
                let x = self.dense(&op.x);
                quote!(reference::scores::probit(#x, y0))
            }
            Special::PairwiseWins(op) => {
                let (decisions, classes) = (self.dense(&op.decisions), width(self));
                quote!(reference::svm::wins(#decisions, #classes, y0))
            }
            Special::PairwiseCoupling(op) => {
                let (chances, classes) = (self.dense(&op.chances), width(self));
                quote!(kernels::svm::couple(cx, #chances, #classes, y0)?)
            }
            Special::CountNgrams(op) => {
                let arguments = self.ngram_arguments(op, y);
                quote!(reference::ngrams::count(#arguments))
            }
            Special::JoinStrings(op) => {
                let (a, b) = (self.dense(&op.a), self.dense(&op.b));
                quote!(reference::strings::concat(cx.strings(), #a, #b, y0)?)
            }
            Special::ChangeCase(op) => {
                let (x, upper) = (self.dense(&op.x), op.upper);
                quote!(reference::strings::recase(cx.strings(), #x, #upper, y0)?)
            }
            Special::KeepStrings(op) => {
                let (x, flags) = (self.dense(&op.x), self.dense(&op.flags));
                quote!(reference::strings::keep(#x, #flags, y0))
            }
            Special::ParseNumbers(op) => {
                let x = self.dense(&op.x);
                quote!(reference::strings::numbers::parse(cx.strings(), #x, y0)?)
            }
            Special::PrintNumbers(op) => {
                let x = self.dense(&op.x);
                quote!(reference::strings::numbers::print(cx.strings(), #x, y0)?)
            }
            Special::FullMatch(op) => {
                let (pattern, x) = (self.pattern(&op.pattern), self.dense(&op.x));
                quote!(reference::strings::pattern::full_match(cx.strings(), #pattern, #x, y0))
            }
            Special::CountTokens(op) => {
                let (x, tokenizer) = (self.dense(&op.x), self.tokenizer(&op.tokenizer));
                quote!(reference::strings::split::count(cx.strings(), #x, #tokenizer, y0, y1))
            }
            Special::Tokenize(op) => {
                let (x, tokenizer, padding) = (self.dense(&op.x), self.tokenizer(&op.tokenizer), &op.padding);
                quote!(reference::strings::split::pieces(cx.strings(), #x, #tokenizer, #padding, y0)?)
            }
            Special::Determinant(op) => {
                let (x, size) = (self.dense(&op.x), self.size(&op.x.shape[op.x.rank() - 1]));
                quote!(kernels::determinant::determinants(cx, #x, #size, y0)?)
            }
            Special::Inverse(op) => {
                let (x, size) = (self.dense(&op.x), width(self));
                quote!({
                    let scratch = cx.scratch(reference::inverse::inverses_scratch(y0.len(), #size))?;
                    reference::inverse::inverses(#x, #size, y0, scratch)
                })
            }
            Special::MurmurHash(op) => {
                let (x, seed) = (self.dense(&op.x), Literal::u32_unsuffixed(op.seed));
                match op.x.ty {
                    ElementType::String => quote!(reference::hash::strings(cx.strings(), #x, #seed, y0)),
                    _ => quote!(reference::hash::numbers(#x, #seed, y0)),
                }
            }
            Special::Random(op) => {
                let (function, seed) = (if op.normal { quote!(normal) } else { quote!(uniform) }, seed(op.seed));
                quote!(reference::random::#function(#seed, y0))
            }
            Special::Multinomial(op) => {
                let (seed, logits) = (seed(op.seed), self.dense(&op.logits));
                let (classes, samples) = (self.size(&op.logits.shape[1]), width(self));
                quote!(reference::random::multinomial(#seed, #logits, cx.scratch(#classes)?, #samples, y0)?)
            }
            Special::SquaredDistances(_) | Special::Custom(_) => unreachable!("these have calls of their own"),
        })
    }

    fn unique(&mut self, Unique { x, sorted }: &Unique) -> TokenStream {
        let key = match x.ty {
            Complex64 | Complex128 => quote!(reference::sort::complex_key),
            ElementType::String => quote!({
                let strings = &*cx.strings();
                move |handle| strings.get(handle)
            }),
            _ => quote!(reference::sort::Key::key),
        };
        let x = self.dense(x);
        quote!(reference::sort::unique(#x, #key, #sorted, y4, [y0, y1, y2, y3]))
    }

    fn deformed_taps(
        &mut self,
        DeformedTaps { image, offsets, mask, windows, offset_groups }: &DeformedTaps,
        y: &Tensor,
    ) -> TokenStream {
        let axes = self.windows(windows, &image.shape[1..], &y.shape[1..]);
        let sizes = self.sizes([image.shape[image.rank() - 1].clone(), (*offset_groups).into()]);
        let (image, offsets, mask) = (self.dense(image), self.dense(offsets), self.optional(mask));
        quote!(reference::conv::sample_displaced(&#axes, #sizes, #image, #offsets, #mask, y0)?)
    }

    fn regions(&mut self, image: &Tensor, scale: f32, y: &Tensor) -> TokenStream {
        let (image, bins, scale) = (self.sizes(&image.shape), self.sizes(&y.shape[1..3]), float32(scale));
        quote!(&reference::sampling::Regions { image: #image, bins: #bins, scale: #scale })
    }

    fn suppression(&mut self, op: &NonMaxSuppression) -> TokenStream {
        let [classes, count, most] =
            [&op.scores.shape[1], &op.scores.shape[2], &op.most_per_class].map(|size| self.size(size));
        let overlap = op.overlap.as_ref().map_or_else(|| float32(0.0), |overlap| self.element(overlap));
        let (threshold, centred) = (option(op.least_score.as_ref().map(|least| self.element(least))), op.centred);
        let settings = quote! {
            reference::suppression::Suppression {
                classes: #classes, boxes: #count, most: #most, centred: #centred, overlap: #overlap, threshold: #threshold,
            }
        };
        let (boxes, scores) = (self.dense(&op.boxes), self.dense(&op.scores));
        quote!(kernels::suppression::suppress(cx, &#settings, #boxes, #scores, y0, y1)?)
    }

    fn linear_attention(&mut self, op: &LinearAttention) -> TokenStream {
        let [steps, group, depth] = [2, 3, 4].map(|axis| self.size(&op.queries.shape[axis]));
        let width = self.size(&op.values.shape[3]);
        let [queries, keys, values] = [&op.queries, &op.keys, &op.values].map(|x| self.dense(x));
        let (decays, rates) = (self.optional(&op.decays), self.optional(&op.rates));
        let steps = quote! {
            reference::linear_attention::Steps {
                steps: #steps, group: #group, depth: #depth, width: #width,
                queries: #queries, keys: #keys, values: #values, decays: #decays, rates: #rates,
            }
        };
        quote!(kernels::linear_attention::recur(cx, &#steps, y0, y1)?)
    }

    pub(super) fn hashed_lookup(&mut self, HashedLookup { lookup, slots }: &HashedLookup) -> TokenStream {
        let [slots, x, keys, values] = [slots, &lookup.x, &lookup.keys, &lookup.values].map(|x| self.dense(x));
        quote!(kernels::lookup::find(#slots, #x, #keys, #values, y0))
    }

    pub(super) fn hashed_ngrams(&mut self, HashedNgrams { count, slots }: &HashedNgrams, y: &Tensor) -> TokenStream {
        let (slots, arguments) = (self.dense(slots), self.ngram_arguments(count, y));
        quote!(kernels::lookup::count_ngrams(#slots, #arguments))
    }

    fn ngram_arguments(
        &mut self,
        CountNgrams { tokens, trie, most_skipped, once }: &CountNgrams,
        y: &Tensor,
    ) -> TokenStream {
        let [edges, states, columns, weights] =
            [&trie.edges, &trie.states, &trie.columns, &trie.weights].map(|x| self.dense(x));
        let trie =
            quote!(reference::ngrams::Trie { edges: #edges, states: #states, columns: #columns, weights: #weights });
        let widths = self.sizes([tokens, y].map(|rows| &rows.shape[rows.rank() - 1]));
        let (tokens, most_skipped) = (self.dense(tokens), self.size(*most_skipped));
        quote!(#trie, #tokens, #widths, #most_skipped, #once, y0)
    }
}
