//! Graph networks against plain loops, and the graphs that they take.

use sofie::gnn::{Activation, Aggregate, Block, GraphNetwork, Mlp};
use sofie::{Dim, ElementType, Generator, Operator, RModel};
use sofie_runtime::{AnyTensor, GnnData, Tensor};

use crate::harness::{Cases, tensor};

type Rows = Vec<Vec<f32>>;

/// The width of all features.
const WIDTH: usize = 3;

fn numbers(seed: usize, count: usize) -> Vec<f32> {
    (seed..seed + count).map(|at| (at * at % 23) as f32 / 11.0 - 1.0).collect()
}

/// A function of this many arguments. Its results are of either sign, so that a maximum that starts at 0 shows.
fn layer(arguments: usize) -> Mlp {
    let weights = numbers(arguments, arguments * WIDTH * WIDTH);
    Mlp::new(arguments * WIDTH).layer(&weights, &numbers(9, WIDTH), Activation::Tanh).unwrap()
}

fn apply_layer(arguments: &[&[f32]]) -> Vec<f32> {
    let (x, weights) = (arguments.concat(), numbers(arguments.len(), arguments.len() * WIDTH * WIDTH));
    let sum = |column: usize| x.iter().enumerate().map(|(row, x)| x * weights[row * WIDTH + column]).sum::<f32>();
    (0..WIDTH).map(|column| (sum(column) + numbers(9, WIDTH)[column]).tanh()).collect()
}

/// `a × b - c`, with an input for each argument.
fn own_function() -> RModel {
    let mut model = RModel::new("own");
    for name in ["a", "b", "nodes"] {
        model.add_input(name, ElementType::F32, [Dim::param("rows"), WIDTH.into()]);
    }
    model.add_operator(Operator::new("Mul", ["a", "b"], ["edges"]));
    model.add_operator(Operator::new("Sub", ["edges", "nodes"], ["y"])).add_output("y");
    model
}

fn aggregated(how: Aggregate, rows: &[Vec<f32>]) -> Vec<f32> {
    let feature = |at: usize| {
        let values = rows.iter().map(|row| row[at]);
        match how {
            Aggregate::Max => values.reduce(f32::max).unwrap_or(0.0),
            Aggregate::Mean => values.sum::<f32>() / rows.len().max(1) as f32,
            _ => values.sum(),
        }
    };
    (0..WIDTH).map(feature).collect()
}

/// The nodes, the edges and the global features after the block of the test.
fn full_block(how: [Aggregate; 3], [nodes, edges, globals]: &[Rows; 3], ends: &[[usize; 2]]) -> [Rows; 3] {
    let global = &globals[0];
    let edge = |(edge, &[from, to]): (&Vec<f32>, &[usize; 2])| apply_layer(&[edge, &nodes[to], &nodes[from], global]);
    let edges: Rows = edges.iter().zip(ends).map(edge).collect();
    let node = |at: usize| {
        let incoming: Rows = edges.iter().zip(ends).filter(|(_, [_, to])| *to == at).map(|(e, _)| e.clone()).collect();
        apply_layer(&[&aggregated(how[0], &incoming), &nodes[at], global])
    };
    let nodes: Rows = (0..nodes.len()).map(node).collect();
    let (a, b) = (aggregated(how[1], &edges), aggregated(how[2], &nodes));
    [nodes, edges, vec![(0..WIDTH).map(|at| a[at] * b[at] - global[at]).collect()]]
}

fn tensors(features: &[Rows; 3]) -> Vec<AnyTensor> {
    features.iter().map(|rows| tensor(&[rows.len(), WIDTH], &rows.concat())).collect()
}

#[test]
fn one_model_takes_any_graph() {
    use Aggregate::{Max, Mean, Sum};
    let crowded: Vec<[usize; 2]> = (0..150).map(|edge| [edge * 7 % 40, edge * edge % 37]).collect();
    let graphs: [(usize, &[[usize; 2]]); 5] =
        [(4, &[[0, 1], [2, 1], [1, 1], [0, 1], [1, 0]]), (3, &[]), (40, &crowded), (0, &[]), (1, &[[0, 0]])];
    let mut cases = Cases::new();
    for how in [[Sum, Mean, Max], [Mean, Max, Sum], [Max, Sum, Mean]] {
        let mut network = GraphNetwork::new("network", WIDTH, WIDTH, WIDTH);
        let encoded = network.apply(&Block::independent(layer(1), Mlp::new(WIDTH), layer(1)), &network.input());
        let updated = network.apply(&Block::full_with(layer(4), layer(3), own_function(), how), &encoded.unwrap());
        let mut case = cases.add(&format!("{:?}", how[0]), &network.finish(&updated.unwrap()));
        for (nodes, ends) in graphs {
            let rows = |count: usize| Rows::from_iter((0..count).map(|row| numbers(count + row * 5, WIDTH)));
            let features = [rows(nodes), rows(ends.len()), rows(1)];
            let indices = [0, 1].map(|end| tensor(&[ends.len()], &Vec::from_iter(ends.iter().map(|e| e[end] as i64))));
            let encode = |rows: &Rows| rows.iter().map(|row| apply_layer(&[row])).collect();
            let encoded = [features[0].clone(), encode(&features[1]), encode(&features[2])];
            case.feed(&[tensors(&features), indices.into()].concat())
                .expect(&tensors(&full_block(how, &encoded, ends)));
        }
    }
    cases.verify(&["--atol=1e-4"]);
}

#[test]
fn functions_that_do_not_fit_are_refused() {
    let mut network = GraphNetwork::new("network", WIDTH, WIDTH, WIDTH);
    let block = Block::full(own_function(), layer(3), layer(3), Aggregate::Sum);
    let message = network.apply(&block, &network.input()).unwrap_err().to_string();
    assert_eq!(message, "the edge function \"own\" has 3 inputs, but must have 1 or 4");

    let updated = network.apply(&Block::full(layer(4), layer(2), layer(3), Aggregate::Sum), &network.input()).unwrap();
    let message = Generator::new(network.finish(&updated)).to_tokens().unwrap_err().to_string();
    assert!(["Gemm", "9", "6"].iter().all(|fact| message.contains(fact)), "{message}");
    assert!(Mlp::new(2).layer(&[0.0; 5], &[0.0; 3], Activation::Relu).is_err());
}

fn graph(nodes: usize, senders: &[i64], receivers: &[i64]) -> Result<GnnData, sofie_runtime::Error> {
    let column = |rows: usize| Tensor::new((0..rows).map(|row| row as f32).collect(), [rows, 1]).unwrap();
    GnnData::new(column(nodes), column(senders.len()), column(1), senders.into(), receivers.into())
}

#[test]
fn graphs_of_one_structure_concatenate() {
    let first = graph(3, &[0, 1], &[2, 2]).unwrap();
    let [nodes, edges, globals] = [3, 2, 1].map(|rows| Tensor::new(vec![9.0; 2 * rows], [rows, 2]).unwrap());
    let both = first.concat(&first.clone().with_features(nodes, edges, globals).unwrap()).unwrap();
    assert_eq!(both.edges().to_vec(), [0.0, 9.0, 9.0, 1.0, 9.0, 9.0]);
    assert_eq!((both.nodes().shape(), both.globals().shape(), both.receivers().to_vec()), ([3, 3], [1, 3], vec![2, 2]));

    let joined = |other: Result<GnnData, _>| first.concat(&other?);
    for (result, message) in [
        (joined(graph(4, &[0, 1], &[2, 2])), "the graphs differ: they have 3 and 4 nodes"),
        (joined(graph(3, &[0], &[2])), "the graphs differ: they have 2 and 1 edge"),
        (joined(graph(3, &[0, 1], &[2, 0])), "the graphs differ: edge 1 joins other nodes"),
        (graph(3, &[0, -1], &[2, 0]), "edge 1 goes from node -1 to node 0, but the graph has 3 nodes"),
        (graph(3, &[0], &[2, 0]), "the graph has 1 edge, 1 sender and 2 receivers"),
    ] {
        assert_eq!(result.unwrap_err().to_string(), message);
    }
}
