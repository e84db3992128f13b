//! The arrays of `ndarray` as inputs and outputs.

use generated_api::iris;
use ndarray::{Array2, Array3, ArrayView2, ArrayView3, array, s};
use sofie_runtime::tensors::Layout;
use sofie_runtime::{Tensor, View};

#[test]
fn an_array_goes_through_a_model() {
    let columns = array![[5.0, 5.9], [3.4, 2.8], [1.5, 4.3], [0.25, 1.3]];
    let mut session = iris::Session::new();
    let outputs = session.run(iris::Inputs { flowers: columns.t().try_into().unwrap() }).unwrap();
    let species: ArrayView2<f32> = outputs.species.try_into().unwrap();
    assert!(species[[0, 0]] > 0.9 && species[[1, 1]] > 0.9, "{species}");
}

#[test]
fn elements_keep_their_indices() {
    let array = Array3::from_shape_fn((2, 3, 4), |(i, j, k)| 100 * i as i32 + 10 * j as i32 + k as i32);
    for part in [array.slice(s![..;-1, .., ..;-1]).permuted_axes([2, 0, 1]), array.slice(s![.., ..0, ..])] {
        let view: View<i32, 3> = part.try_into().unwrap();
        assert!(view.iter().eq(part.iter()));
        assert_eq!(ArrayView3::try_from(view).unwrap(), part);
        assert_eq!(Tensor::from(part.to_owned()), view.to_tensor());
    }
    assert!(View::<i32, 3>::try_from(array.slice(s![.., .., ..;2])).is_err());
    let columns = Tensor::with_layout(vec![1, 2, 3, 4, 5, 6], [2, 3], Layout::ColumnMajor).unwrap();
    assert_eq!(Array2::try_from(columns).unwrap(), array![[1, 3, 5], [2, 4, 6]]);
}
