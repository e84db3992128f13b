//! Views and tensors, against NumPy and against plain loops. After a change here, run `tests/npy/tensors.py`.

use std::collections::HashMap;
use std::sync::LazyLock;

use sofie_runtime::tensors::Layout::{ColumnMajor, RowMajor};
use sofie_runtime::tensors::Order::{Ascending, Descending};
use sofie_runtime::tensors::{Index, Window, broadcast_shapes};
use sofie_runtime::{AnyTensor, Error, F4E2M1, I4, Tensor, View, at, f16};

use crate::harness::{archive, repository};

/// Asserts that `got` is what NumPy makes of `expression`.
fn like_numpy<const N: usize>(expression: &str, got: View<f32, N>) {
    static RESULTS: LazyLock<HashMap<String, AnyTensor>> =
        LazyLock::new(|| archive(&repository("tests/npy/tensors.npz")).into_iter().collect());
    let expected = RESULTS[expression].view();
    assert_eq!(got.shape(), expected.shape(), "{expression}");
    // As text, NaN equals NaN.
    assert_eq!(format!("{:?}", got.to_vec()), format!("{:?}", expected.as_slice::<f32>().unwrap()), "{expression}");
}

/// The script's `x` in both layouts.
fn samples() -> [Tensor<f32, 4>; 2] {
    let x = Tensor::new((0..120).map(|at| (at * 37 % 101) as f32).collect(), [2, 3, 4, 5]).unwrap();
    [x.view().to_layout(ColumnMajor).unwrap(), x]
}

#[test]
fn indices_mix_freely() -> Result<(), Error> {
    for x in samples().iter().map(Tensor::view) {
        like_numpy::<4>("x", x.select(at![])?);
        like_numpy::<3>("x[-1]", x.select(at![-1])?);
        like_numpy::<0>("x[1, 2, -4, 3]", x.select(at![1, 2, -4, 3])?);
        like_numpy::<3>("x[:, 1, 1:3, ::2]", x.select(at![.., 1, 1..3, ..;2])?);
        like_numpy::<4>("x[:, :2, 1:, 1:5:3]", x.select(at![.., ..=1, 1..=-1, 1..=4;3])?);
        like_numpy::<4>("x[::-1, 2:0:-1, 3::-2, :1:-1]", x.select(at![..;-1, 2..0;-1, 3..=0;-2, ..1;-1])?);
        like_numpy::<4>("x[-9:9, 9:-9:-1, -3:-1]", x.select(at![-9..9, 9..-9;-1, -3..-1])?);
        like_numpy::<4>("x[:, 2:1, 7:]", x.select(at![.., 2..1, 7..])?);
        like_numpy::<5>("x[None, 0, :, None, 1:]", x.select(at![Index::NEW_AXIS, 0, .., Index::NEW_AXIS, 1..])?);
        like_numpy::<2>("x[1, ::-1][1:, 2, ::-3]", x.select::<3>(at![1, ..;-1])?.select(at![1.., 2, ..;-3])?);
        like_numpy("x.transpose(3, 0, 2, 1)", x.permuted([-1, 0, 2, -3])?);
        like_numpy("x.ravel('F')", x.to_layout(ColumnMajor)?.as_slice().into());
    }
    Ok(())
}

#[test]
fn parts_join_and_split() -> Result<(), Error> {
    for (x, layout) in samples().iter().flat_map(|x| [(x, RowMajor), (x, ColumnMajor)]) {
        let (whole, x) = (x, x.view());
        let parts = [x.select(at![.., ..0])?, x.select(at![.., ..;-2])?, x];
        like_numpy("np.concat([x[:, :0], x[:, ::-2], x], 1)", Tensor::concat(&parts, 1, layout)?.view());
        like_numpy("np.concat([x, x], 0)", Tensor::concat(&[x, x], -4, layout)?.view());
        let parts = [x, x.select(at![.., .., .., 1..2])?];
        like_numpy("np.concat([x, x[..., 1:2]], -1)", Tensor::concat(&parts, -1, layout)?.view());
        like_numpy("x[:, :0]", Tensor::concat(&[x.select::<4>(at![.., ..0])?; 2], 1, layout)?.view());
        let parts = whole.split(-2, &[1, 0, 3, 0])?;
        assert!(parts.iter().all(|part| part.layout() == whole.layout()));
        like_numpy("np.split(x, [1, 1, 4], -2)[0]", parts[0].view());
        like_numpy("np.split(x, [1, 1, 4], -2)[2]", parts[2].view());
        like_numpy("np.split(x, [1, 1, 4], -2)[3]", parts[3].view());
    }
    Ok(())
}

#[test]
fn sorts_put_nan_above_all() -> Result<(), Error> {
    for x in samples().iter().map(Tensor::view) {
        like_numpy("np.sort(x, None).reshape(x.shape)", x.sorted(Ascending)?.view());
        like_numpy("np.sort(x, 1)", x.sorted_along(&[1], Ascending)?.view());
        like_numpy("np.sort(x, 0)[::-1]", x.sorted_along(&[0], Descending)?.view());
        like_numpy("np.sort(x.reshape(2, 12, 5), 1).reshape(x.shape)", x.sorted_along(&[-2, 1], Ascending)?.view());
        like_numpy("x", x.sorted_along(&[], Descending)?.view());
        like_numpy("x[:, :0]", x.select::<4>(at![.., ..0])?.sorted_along(&[1], Ascending)?.view());
    }
    let odd = View::new(&[2.0, f32::NAN, f32::NEG_INFINITY, 0.5, -f32::NAN, f32::INFINITY, -1.0, 2.0], [2, 4])?;
    like_numpy("np.sort(odd)", odd.sorted_along(&[-1], Ascending)?.view());
    like_numpy("np.sort(odd, None)[::-1].reshape(2, 4)", odd.sorted(Descending)?.view());
    Ok(())
}

#[test]
fn shapes_broadcast() -> Result<(), Error> {
    let [x, _] = samples();
    let (a, b) = (x.view().select::<3>(at![0, .., ..1, ..1])?, x.view().select::<1>(at![1, 1, 1])?);
    like_numpy("np.broadcast_to(x[0, :, :1, :1], (2, 3, 1, 4))", a.broadcast_to([2, 3, 1, 4])?);
    let (a, b) = a.broadcast_with::<_, _, 3>(b)?;
    like_numpy("np.broadcast_arrays(x[0, :, :1, :1], x[1, 1, 1])[0]", a);
    like_numpy("np.broadcast_arrays(x[0, :, :1, :1], x[1, 1, 1])[1]", b);
    assert_eq!(broadcast_shapes(&[&[3, 1, 1], &[0, 1], &[], &[5]])?, [3, 0, 5]);
    Ok(())
}

#[test]
fn images_become_columns_and_back() -> Result<(), Error> {
    for x in samples().iter().map(Tensor::view) {
        let window = Window::new([2, 3]).strides([2, 1]).dilations([1, 2]).pads([1, 0], [0, 2]);
        let columns = window.im2col(x)?;
        like_numpy("im2col(x, [2, 3], [2, 1], [1, 2], [(1, 0), (0, 2)])", columns.view());
        let image = window.col2im(columns.view(), x.shape())?;
        like_numpy("there_and_back(x, [2, 3], [2, 1], [1, 2], [(1, 0), (0, 2)])", image.view());

        let (window, volume) = (Window::new([2, 2, 3]).strides([1, 1, 2]), x.select::<5>(at![Index::NEW_AXIS])?);
        let columns = window.im2col(volume)?;
        like_numpy("im2col(x[None], [2, 2, 3], [1, 1, 2], [1, 1, 1], [(0, 0)] * 3)", columns.view());
        let image = window.col2im(columns.view(), volume.shape())?;
        like_numpy("there_and_back(x[None], [2, 2, 3], [1, 1, 2], [1, 1, 1], [(0, 0)] * 3)", image.view());
    }
    Ok(())
}

fn message<T>(result: Result<T, Error>) -> String {
    result.err().expect("it is refused").to_string()
}

#[test]
fn a_cast_names_the_value_that_does_not_fit() -> Result<(), Error> {
    fn row<T>(elements: &[T]) -> View<'_, T, 1> {
        elements.into()
    }
    assert_eq!(row(&[-128i64, 127]).cast::<i8>()?.as_slice(), [-128, 127]);
    assert_eq!(row(&[0.1f64, f64::INFINITY]).cast::<f32>()?.as_slice(), [0.1, f32::INFINITY]);
    assert_eq!(row(&[0f32, 1.0]).cast::<bool>()?.as_slice(), [false, true]);
    assert!(row(&[f32::NAN]).cast::<f16>()?[[0]].is_nan());
    let table = [
        (message(row(&[1i64, 128]).cast::<i8>()), "128 of element 1 does not fit in i8"),
        (message(row(&[-1i8]).cast::<u64>()), "-1 of element 0"),
        (message(row(&[u64::MAX]).cast::<i64>()), "18446744073709551615"),
        (message(row(&[16_777_217]).cast::<f32>()), "16777217"),
        (message(row(&[2.5f32]).cast::<i32>()), "2.5"),
        (message(row(&[f32::NAN]).cast::<u8>()), "NaN"),
        (message(row(&[f32::INFINITY]).cast::<i64>()), "inf"),
        (message(row(&[1e300]).cast::<f32>()), "1e300"),
        (message(row(&[7e4f32]).cast::<f16>()), "70000"),
        (message(row(&[9f32]).cast::<F4E2M1>()), "9.0"),
        (message(row(&[8]).cast::<I4>()), "8"),
        (message(row(&[2]).cast::<bool>()), "2"),
    ];
    table.iter().for_each(|(message, fact)| assert!(message.starts_with(&format!("the value {fact}")), "{message}"));
    Ok(())
}

#[test]
fn what_does_not_fit_is_an_error() {
    let [x, _] = samples();
    let x = x.view();
    let table = [
        (message(x.select::<3>(at![.., -4])), "index -4 is out of range for axis 1 of size 3"),
        (message(x.select::<4>(at![..;0])), "the step of axis 0 is 0"),
        (message(x.select::<4>(at![0])), "the indices leave 3 axes, but the result has 4"),
        (message(x.select::<0>(at![0, 0, 0, 0, 0])), "5 indices do not fit 4 axes"),
        (message(x.permuted([0, 1, 2, -4])), "axis 0 is named twice"),
        (message(x.sorted_along(&[-5], Ascending)), "axis -5 is out of range for rank 4"),
        (message(x.split(4, &[1])), "axis 4 is out of range for rank 4"),
        (message(x.split(1, &[1, 1])), "the parts add up to 2, but axis 1 has 3"),
        (
            message(Tensor::concat(&[x, x.transposed()], 0, RowMajor)),
            "part 1 has size 4 on axis 1, but the first has 3",
        ),
        (message(Tensor::<f32, 1>::concat(&[], 0, RowMajor)), "there is nothing to concatenate"),
        (message(x.broadcast_to([2, 3, 4, 1])), "size 5 does not broadcast to 1"),
        (message(broadcast_shapes(&[&[2], &[3]])), "sizes 2 and 3 do not broadcast"),
        (message(Window::new([5, 1]).im2col(x)), "the block spans 5 on axis 2, but the image 4"),
    ];
    table.iter().for_each(|(message, expected)| assert_eq!(message, expected));
    assert!(Window::new([1, 1]).strides([0, 1]).im2col(x).is_err());
}

/// These sizes are past those at which the work is shared, and three threads divide none of them.
#[test]
fn threads_change_no_result() {
    const ROWS: usize = 1021;
    const COLUMNS: usize = 259;
    let scrambled = (0..(ROWS * COLUMNS) as u64).map(|at| at.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 44);
    let whole = Tensor::new(scrambled.collect(), [ROWS, COLUMNS]).unwrap();
    rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap().install(|| {
        for (axis, layout) in [(0, RowMajor), (1, RowMajor), (0, ColumnMajor), (1, ColumnMajor)] {
            let parts = whole.split(axis, &[7, 0, whole.shape()[axis as usize] - 7]).unwrap();
            assert!(Tensor::concat(&Vec::from_iter(parts.iter().map(Tensor::view)), axis, layout).unwrap() == whole);
        }
        let mut expected = whole.as_slice().to_vec();
        expected.chunks_mut(COLUMNS).for_each(<[u64]>::sort_unstable);
        assert!(whole.view().sorted_along(&[1], Ascending).unwrap().as_slice() == expected);
        expected.sort_unstable_by(|a, b| b.cmp(a));
        assert!(whole.view().sorted(Descending).unwrap().as_slice() == expected);
    });
}
