//! The domain `ai.onnx.ml`: what scikit-learn, XGBoost and LightGBM export.

mod encoders;
mod features;
mod linear;
mod maps;
mod scores;
mod svm;
mod trees;

pub(super) use encoders::looked_up;

use super::prelude::*;

operators! {
    "ArrayFeatureExtractor" in "ai.onnx.ml" => features::array_feature_extractor,
    "Binarizer" in "ai.onnx.ml" => features::binarizer,
    "CastMap" in "ai.onnx.ml" => maps::cast_map,
    "CategoryMapper" in "ai.onnx.ml" => encoders::category_mapper,
    "DictVectorizer" in "ai.onnx.ml" => maps::dict_vectorizer,
    "FeatureVectorizer" in "ai.onnx.ml" => features::feature_vectorizer,
    "Imputer" in "ai.onnx.ml" => features::imputer,
    "LabelEncoder" in "ai.onnx.ml" => encoders::label_encoder,
    "LinearClassifier" in "ai.onnx.ml" => linear::classifier,
    "LinearRegressor" in "ai.onnx.ml" => linear::regressor,
    "Normalizer" in "ai.onnx.ml" => features::normalizer,
    "OneHotEncoder" in "ai.onnx.ml" => encoders::one_hot_encoder,
    "SVMClassifier" in "ai.onnx.ml" => svm::classifier,
    "SVMRegressor" in "ai.onnx.ml" => svm::regressor,
    "Scaler" in "ai.onnx.ml" => features::scaler,
    "TreeEnsemble" in "ai.onnx.ml" => trees::ensemble,
    "TreeEnsembleClassifier" in "ai.onnx.ml" => trees::classifier,
    "TreeEnsembleRegressor" in "ai.onnx.ml" => trees::regressor,
    "ZipMap" in "ai.onnx.ml" => scores::zip_map,
}

/// An input as `[samples, features]`. One axis is one sample.
fn samples(op: &mut Lowering, at: usize) -> Result<Tensor> {
    op.input_of(at, Class::Number)?;
    let x = op.ranked(at, 1..=2)?;
    Ok(if x.rank() == 1 { x.unsqueezed(0) } else { x })
}

/// An attribute that is a list of floats, which is empty if it is left out.
fn floats(op: &mut Lowering, name: &str) -> Result<Vec<f32>> {
    op.get_or(name, Vec::new())
}

/// The constant of one axis that a list or a tensor in one of these attributes gives. Only one may have elements.
pub(super) fn listed(op: &mut Lowering, names: &[&str]) -> Result<Option<Tensor>> {
    use crate::Attribute;

    let mut found: Option<Tensor> = None;
    for name in names {
        let list = match op.attribute(name) {
            None => continue,
            Some(Attribute::Ints(ints)) => op.vector(ints.clone()),
            Some(Attribute::Floats(floats)) => op.vector(floats.clone()),
            Some(Attribute::Strings(texts)) => op.texts(texts),
            Some(Attribute::Tensor(tensor)) => {
                let tensor = op.initialized(tensor);
                op.flatten(&tensor, 0..tensor.rank())?
            }
            Some(_) => bail!("attribute {name:?} must be a list or a tensor"),
        };
        if found.as_ref().is_none_or(Tensor::is_empty) {
            found = Some(list);
        } else {
            ensure!(list.is_empty(), "only one of the attributes {names:?} may be given");
        }
    }
    Ok(found)
}

/// Like [`listed`], for a list without a default.
pub(super) fn needed(op: &mut Lowering, names: &[&str]) -> Result<Tensor> {
    listed(op, names)?.ok_or_else(|| Error::invalid(format!("one of the attributes {names:?} is needed")))
}

/// The elements of a constant from [`listed`].
pub(super) fn elements(op: &Lowering, list: &Tensor) -> Result<Vec<Scalar>> {
    op.values.scalars(list).ok_or_else(|| Error::invalid(format!("an attribute cannot be a list of {}", list.ty)))
}

/// The length of a constant from [`listed`].
fn length(list: &Tensor) -> usize {
    list.count().to_usize().unwrap_or_default()
}
