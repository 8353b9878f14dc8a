use std::fs;

use super::Table::*;
use super::*;
use crate::error::Result;

/// The records of a file, as `node key value` joined by bars.
fn read(name: &str, bytes: &[u8], table: Table) -> Result<String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    let inputs = serde_json::from_value(serde_json::json!({ table.name(): [path] })).unwrap();
    let mut records = Vec::new();
    Dataset::open(&inputs, folder.path(), 1 << 26)?.read(
        table,
        |Record { node, key, value, note }| {
            if note.is_some() {
                return Ok(());
            }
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
    ("e", Edges, "node1 node2\nnode2 node3\n", "node1 node2 1|node2 node3 1"),
    ("e", Edges, "source,target\nsource,to\n", "source to 1"),
    ("e", Edges, "a, \"b, c\"\n", "a b, c 1"),
    ("e", Edges, "src\tdst\tweight\na\tb\t1\u{a0}234,5\n", "a b 1234.5"),
    ("f", Features, "0704.0001,0.5,1\n", "0704.0001 0 0.5|0704.0001 1 1"),
    ("f", Features, "node,height,weight\na,2,3\n", "a height 2|a weight 3"),
    ("f_na.adjlist", Features, "1 8 9\n2 9\n9 1 2 2\n8 1\n", "1 8 1|1 9 1|2 9 1"),
    ("f_na.adjlist", Features, "1 8\n8 2\n9\n", "1 8 1|2 8 1"),
    ("f_na.adjlist", Features, "1 2\n2 1 3\n", "1 2 1|2 1 1|2 3 1"),
    ("l", Labels, "a,y\nb,x\n", "a y 1|b x 1"),
    ("l", Labels, "label\nx\n\ny\n\n", "0 x 1|2 y 1"),
    ("t", Text, "1\t\"Smart grids\n2\tsay \"hi\"\n", "1 \"Smart grids 1|2 say \"hi\" 1"),
    ("t", Text, "id,text\n1,\"a \\\"b\\\", c\"\n", "1 a \"b\", c 1"),
    ("s", Split, "id,train_mask,test_mask\na,True,False\nb,False,False\n", "a train 1|b"),
    ("e", Edges, "0,1\na,b\nb,c\nc,d\nd,e\ne,f\n", "a b 1|b c 1|c d 1|d e 1|e f 1"),
    ("e", Edges, "0,1\na,b\n", "0 1 1|a b 1"),
    ("l", Labels, "who,kind\na,1\nb,1\nc,1\nd,1\ne,2\n", "a 1 1|b 1 1|c 1 1|d 1 1|e 2 1"),
    ("y", Years, "id,date\na,3/12/1999\n", "a year 1999"),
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
    assert!(read("t", b"a,x,nan\nb,x,1\n", Features).unwrap_err().to_string().contains("t:1"));
    let faults =
        [(Text, "id,text\na,x\nb,\"y\nc,say \"z\"\n"), (Features, "id,v\na,[1 2]\nb,[1]\n")];
    for (table, text) in faults {
        assert!(
            read("t", text.as_bytes(), table).unwrap_err().to_string().contains("t:3"),
            "{text}"
        );
    }
    for bytes in [&b"a b\nc d\ne\n"[..], b"src,dst,weight\na,b,1\na,c,-1", b"a,b\na,c\nb,\xe9\n"] {
        assert!(read("e.csv", bytes, Edges).unwrap_err().to_string().contains("e.csv:3"));
    }
}
