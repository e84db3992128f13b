//! CSV tables in the forms in which people save them.

use std::fs;
use std::process::Command;

use sofie::{Dim, ElementType, OnnxFile, Operator, RModel};

use crate::harness::{Desk, archive, reports, succeeds};

fn program(desk: &Desk, arguments: &str) -> Command {
    let mut command = Command::new(desk.path("model.exe"));
    command.current_dir(desk.path("")).args(["-i", "in.csv"]).args(arguments.split_whitespace());
    command
}

fn iris() -> Desk {
    let desk = Desk::new();
    succeeds(&mut desk.sofie("build models/iris.onnx -o model.exe"));
    desk
}

#[test]
fn every_form_gives_the_scores_of_onnx_runtime() {
    let (desk, rows) = (iris(), "5.0,3.4,1.5,0.25\n5.9,2.8,4.3,1.3\n6.6,3.0,5.6,2.05\n");
    let plain = format!("a,b,c,d\n{rows}");
    let prefixed = |header: &str| {
        header.to_owned() + &String::from_iter(rows.lines().enumerate().map(|(at, row)| format!("\n{at},{row}")))
    };
    let wide =
        Vec::from_iter(format!("\u{FEFF}{}", plain.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes));
    let forms = [
        plain.clone(),
        rows.to_owned(),
        plain.replace(',', ";").replace('.', ","),
        rows.replace(',', ";").replace('.', ","),
        plain.replace(',', ";"),
        plain.replace(',', "\t"),
        format!("\u{FEFF}{rows}"),
        plain.replace('\n', "\r\n\r\n,,,\r\n"),
        plain.replace('\n', ",\n").replace(',', " , "),
        format!("Measured in May\n\n{plain}"),
        format!("0,1,2,3\n{rows}"),
        prefixed(",a,b,c,d"),
        prefixed(",0,1,2,3"),
        prefixed("Unnamed: 0,a,b,c,d"),
        prefixed("\"a\",\"b\",\"c\",\"d\""),
    ];
    let expected = archive(&desk.path("models/iris.expected.npz")).remove(0).1;
    for form in forms.map(String::into_bytes).into_iter().chain([wide]) {
        fs::write(desk.path("in.csv"), &form).unwrap();
        let printed = succeeds(&mut program(&desk, ""));
        let scores: Vec<f32> =
            printed.lines().skip(1).flat_map(|line| line.split(',')).map(|cell| cell.parse().unwrap()).collect();
        let is_right = scores.len() == 9
            && scores.iter().zip(expected.view().as_slice::<f32>().unwrap()).all(|(a, b)| (a - b).abs() < 1e-5);
        assert!(is_right, "{}\n{printed}", String::from_utf8_lossy(&form));
    }
}

#[test]
fn an_error_names_its_line_and_column_and_leaves_the_old_output() {
    let desk = iris();
    fs::write(desk.path("out.csv"), "old").unwrap();
    let many = "1,2,3,4\n".repeat(10_000);
    for (table, options, facts) in [
        ("a,b,c,d\n1,2,3,4\n\n1,two,3,4\n".to_owned(), "", &["line 4, column 2 (\"b\")", "\"two\" is no number"][..]),
        ("a,b,c,d\r\n1,2,3,4\r\n1,two,3,4\r\n".to_owned(), "", &["line 3, column 2"]),
        (format!("a,b,c,d\n{many}1,2,3\n"), "", &["line 10002 has 3 cells"]),
        ("a\tb\tc\td\n1,234\t2\t3\t4\n".to_owned(), "", &["line 2, column 1", "--decimal"]),
        ("a;b;c;d\n1,5;2;3;4\n1.5;2;3;4\n".to_owned(), "", &["line 3, column 1", "decimal mark"]),
        ("1,x,3,4\n1,2,3,4\n".to_owned(), "", &["line 1, column 2", "--header"]),
        ("a,b,c,d\n1,2,3,1e300\n".to_owned(), "", &["line 2, column 4", "does not fit"]),
        (format!("a,b,c,d\n{many}1\n"), "", &["line 10002 has 1 cell, "]),
        ("a,b,c\n1,2,3\n".to_owned(), "", &["takes 4 columns", "--columns"]),
        ("a,b,c,d\n1,2,3,4\n".to_owned(), "--id e", &["no column \"e\""]),
        (String::new(), "", &["empty"]),
    ] {
        fs::write(desk.path("in.csv"), table).unwrap();
        reports(&mut program(&desk, &format!("-o out.csv {options}")), 1, facts);
    }
    assert_eq!(fs::read_to_string(desk.path("out.csv")).unwrap(), "old");
    fs::write(desk.path("in.csv"), &many).unwrap();
    reports(&mut program(&desk, "-o in.csv"), 1, &["would destroy the input"]);
    assert_eq!(succeeds(&mut program(&desk, "")).lines().count(), 10_001);
}

#[test]
fn columns_go_to_inputs_by_name_and_labels_name_the_results() {
    let (desk, mut model) = (Desk::new(), RModel::new("model"));
    model.set_opset("", 17).set_opset("ai.onnx.ml", 1);
    for name in ["Age", "fare"] {
        model.add_input(name, ElementType::F32, [Dim::param("rows"), 1.into()]);
    }
    let labels = vec!["=young".to_owned(), "rich".to_owned()];
    model.graph.operators.extend([
        Operator::new("Concat", ["Age", "fare"], ["both"]).with("axis", 1),
        Operator::new("ZipMap", ["both"], ["scores"]).in_domain("ai.onnx.ml").with("classlabels_strings", labels),
    ]);
    model.add_output("scores");
    model.save(desk.path("model.onnx")).unwrap();
    fs::write(desk.path("in.csv"), "FARE;name;age\n1.234,5;@home;30\n7;\"a, b\";\n8;-3;1\n").unwrap();
    for batch in ["", "--dim rows=2"] {
        let printed = succeeds(&mut desk.sofie(&format!("run model.onnx -i in.csv --id name {batch}")));
        assert_eq!(printed, "name,'=young,rich\n'@home,30.0,1234.5\n\"a, b\",NaN,7.0\n-3,1.0,8.0\n");
    }
    assert!(succeeds(&mut desk.sofie("run model.onnx -i in.csv --columns fare,3")).contains("\n1234.5,30.0\n"));
}
