//! Sparse tensors, which are read as the dense tensors that they stand for.

use sofie_base::ElementType;
use sofie_core::{Error, InitializedTensor, Result, bail, ensure, fallible};

use super::external::ExternalData;
use super::proto::SparseTensorProto;
use super::tensor;

/// A few bytes of a file can ask for any amount of memory, so all its sparse tensors together may fill this much.
pub const DENSE_BYTES_LIMIT: usize = 1 << 30;

/// Reads a tensor, and takes its dense size out of `budget`.
pub fn read(proto: SparseTensorProto, external: &mut ExternalData, budget: &mut usize) -> Result<InitializedTensor> {
    let Some(values) = proto.values else { bail!("a sparse tensor has no values") };
    let values = tensor::read(values, external)?;
    let indices = proto.indices.map(|indices| tensor::read(indices, external)).transpose()?;
    densify(&values, indices.as_ref(), &proto.dims, budget)
        .map_err(|error| error.within(format_args!("sparse tensor {:?}", values.name())))
}

fn densify(
    values: &InitializedTensor,
    indices: Option<&InitializedTensor>,
    dims: &[i64],
    budget: &mut usize,
) -> Result<InitializedTensor> {
    let (name, element_type, shape) = (values.name(), values.element_type(), tensor::shape(dims)?);
    let count = InitializedTensor::count(name, element_type, &shape)?;
    let size = if element_type == ElementType::String { size_of::<String>() } else { element_type.size() };
    *budget = budget.checked_sub(count.saturating_mul(size)).ok_or_else(|| {
        Error::limit(format!("shape {shape:?} is too large: sparse tensors may fill {DENSE_BYTES_LIMIT} bytes in all"))
    })?;
    let places = places(indices, &shape, values.shape().iter().product())?;
    if element_type == ElementType::String {
        let mut dense = fallible::room_for(count)?;
        dense.resize(count, String::new());
        places.iter().zip(values.strings()).for_each(|(&place, value)| dense[place].clone_from(value));
        return InitializedTensor::new(name, &shape, &dense);
    }
    let mut dense = fallible::zeros(count * size)?;
    for (&place, value) in places.iter().zip(values.bytes().chunks_exact(size)) {
        dense[place * size..][..size].copy_from_slice(value);
    }
    InitializedTensor::from_bytes(name, element_type, &shape, dense.into())
}

/// The flat index of each of `count` values. The file has either those, or one index for each axis.
fn places(indices: Option<&InitializedTensor>, shape: &[usize], count: usize) -> Result<Vec<usize>> {
    let Some(indices) = indices.filter(|_| count > 0) else {
        ensure!(count == 0, "it has {count} values but no indices");
        return Ok(Vec::new());
    };
    let Some(numbers) = indices.to_vec::<i64>() else { bail!("its indices are {}, not i64", indices.element_type()) };
    let flat = [shape.iter().product()];
    let sizes = if indices.shape() == [count] { &flat } else { shape };
    ensure!(
        !sizes.is_empty() && (indices.shape() == [count] || indices.shape() == [count, shape.len()]),
        "it has {count} values and shape {shape:?}, but indices of shape {:?}",
        indices.shape()
    );
    let place = |index: &[i64]| {
        let step = |place: usize, (&at, &size): (&i64, &usize)| {
            usize::try_from(at).ok().filter(|&at| at < size).map(|at| place * size + at)
        };
        let place = index.iter().zip(sizes).try_fold(0, step);
        place.ok_or_else(|| Error::invalid(format!("its index {index:?} is out of range for shape {shape:?}")))
    };
    numbers.chunks_exact(sizes.len()).map(place).collect()
}
