use std::fs;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::Table::*;
use super::*;

/// The records of a file, as `node key value` joined by bars.
fn read(name: &str, bytes: &[u8], table: Table) -> Result<String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    let inputs = serde_json::from_value(serde_json::json!({ table.name(): [path] })).unwrap();
    let mut records = Vec::new();
    Dataset::open(&inputs, folder.path(), 1 << 26)?.read(
        table,
        &mut |Record { node, key, value }| {
            records.push(if key.is_empty() {
                node.into()
            } else {
                format!("{node} {key} {value}")
            });
            Ok(())
        },
    )?;
    Ok(records.join("|"))
}

const CASES: &[(&str, Table, &str, &str)] = &[
    ("e", Edges, "Title, here\r\n\r\nSource;Target;Weight\r\na; b ;0,5\r\n;;\r\n", "a b 0.5"),
    ("e", Edges, "# remark\n1  2\n#3 4\n", "1 2 1|#3 4 1"),
    ("e", Edges, ",cited,citing\n0,\"a,\"\"x\",b\n", "b a,\"x 1"),
    ("e", Edges, "1 2 {'weight': 2, 'x': 1}\n2 3 {}\n", "1 2 2|2 3 1"),
    ("e", Edges, "\"from\" \"to\"\n\"1\" \"a\" \"b\"\n", "a b 1"),
    ("e", Edges, "left,right\n007,7\n", "007 7 1"),
    ("e", Edges, "{\"src\":99999999999999999999,\"dst\":\"b\"}\n", "99999999999999999999 b 1"),
    ("e.cites", Edges, "a\tb\n", "b a 1"),
    ("e.adjlist", Edges, "1 2 3\n4\n", "1 2 1|1 3 1|4"),
    ("e", Edges, "%%MatrixMarket matrix coordinate pattern symmetric\n2 2 1\n2 1\n", "2 1 1|1|2"),
    ("e", Edges, "{\"id\":\"W1\",\"referenced_works\":[\"W1\",\"W2\"]}\n", "W1 W1 1"),
    ("f", Features, "node,feature,value\na,x,2\nb,x,0\n", "a x 2|b"),
    ("f", Features, "node,u,v\na,0,1\n", "a v 1"),
    ("f", Features, "node,features\na,\"[0, 0.5]\"\n", "a 1 0.5"),
    ("f", Features, "{\"1\": [4, 4], \"2\": []}", "1 4 1|2"),
    ("f.content", Features, "a\t0\t1\tml\n", "a 1 1"),
    ("f.tab", Labels, "NODE\tpaper\nx\n7\tlabel=2\tw=0.5\n", "7 2 1"),
    ("l", Labels, ",label\na,1.0\nb,NA\nc,\n", "a 1 1|b|c"),
    ("t", Text, "id,title,abstract,label\na,T,\"x\ny\",ml\n", "a T x\ny 1"),
    ("s", Split, "node,split\na,Valid\nb,unused\n", "a val 1|b"),
    ("y", Years, "node,year\na,2020-01-03\n", "a year 2020"),
];

#[test]
fn each_rule_gives_its_records() {
    for &(name, table, text, expected) in CASES {
        assert_eq!(read(name, text.as_bytes(), table).unwrap(), expected, "{text}");
    }
}

#[test]
fn a_fault_names_its_line() {
    for bytes in [&b"a b\nc d\ne\n"[..], b"src,dst,weight\na,b,1\na,c,-1", b"a,b\na,c\nb,\xe9\n"] {
        assert!(read("e.csv", bytes, Edges).unwrap_err().to_string().contains("e.csv:3"));
    }
}

#[test]
fn random_graphs_survive_each_format_and_damage_causes_no_panic() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let pairs: Vec<[u8; 2]> = (0..30_000).map(|_| random.random()).collect();
    let write = |pattern: &str| -> String {
        let line =
            |[a, b]: &[u8; 2]| pattern.replace('A', &a.to_string()).replace('B', &b.to_string());
        pairs.iter().map(line).collect()
    };
    let header = "{'descr':'|u1','fortran_order':False,'shape':(30000,2)}";
    let npy =
        [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes(), &pairs.concat()];
    let patterns = ["A,B\n", "A\tB\r\n", "\"A\";\"B\"\n", "A  B\n", "{\"src\":A,\"dst\":B}\n"];
    for bytes in
        patterns.map(|pattern| write(pattern).into_bytes()).into_iter().chain([npy.concat()])
    {
        assert!(read("e", &bytes, Edges).unwrap() + "|" == write("A B 1|"));
    }
    for &(name, table, text, _) in CASES {
        for _ in 0..100 {
            let mut bytes = text.as_bytes().to_vec();
            for _ in 0..3 {
                bytes[random.random_range(0..text.len())] =
                    b"\n\",; \t#{[09\xff"[random.random_range(0..12)];
            }
            assert!(read(name, &bytes, table).err().is_none_or(|error| error.is_bad_input()));
        }
    }
}
