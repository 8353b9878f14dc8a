//! Writes a graph in each format.

use std::io::{Cursor, Write};
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, Int32Array, ListArray, RecordBatch, StringArray};
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use parquet::arrow::ArrowWriter;
use zip::CompressionMethod;
use zip::write::SimpleFileOptions;

/// A file, and the parser that it is meant for.
pub struct Sample {
    pub parser: &'static str,
    pub name: &'static str,
    pub bytes: Vec<u8>,
}

/// The targets of each node, ascending. The nodes are 0, 1 and so on.
pub struct Graph(pub Vec<Vec<i32>>);

fn words(values: &[i32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn npy(shape: &str, values: &[i32]) -> Vec<u8> {
    let header = format!("{{'descr': '<i4', 'fortran_order': False, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes(), &words(values)].concat()
}

fn archive(files: impl Iterator<Item = (String, Vec<u8>)>, method: CompressionMethod) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        zip.start_file(name, SimpleFileOptions::default().compression_method(method)).unwrap();
        zip.write_all(&bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn npz(arrays: &[(&str, &[i32])]) -> Vec<u8> {
    let file = |(key, values): &(&str, &[i32])| {
        (format!("{key}.npy"), npy(&format!("{},", values.len()), values))
    };
    archive(arrays.iter().map(file), CompressionMethod::Stored)
}

/// An element of a MATLAB file.
fn tagged(kind: i32, data: &[u8]) -> Vec<u8> {
    let padding = if kind == 15 { 0 } else { data.len().next_multiple_of(8) - data.len() };
    [&words(&[kind, data.len() as i32]), data, &vec![0; padding]].concat()
}

fn matlab(class: i32, side: i32, parts: &[&[i32]], is_packed: bool) -> Vec<u8> {
    let head = [tagged(6, &words(&[class, 0])), tagged(5, &words(&[side; 2])), tagged(1, b"net")];
    let parts = head.into_iter().chain(parts.iter().map(|part| tagged(5, &words(part))));
    let mut variable = tagged(14, &parts.flatten().collect::<Vec<_>>());
    if is_packed {
        let mut packer = ZlibEncoder::new(Vec::new(), Compression::fast());
        packer.write_all(&variable).unwrap();
        variable = tagged(15, &packer.finish().unwrap());
    }
    [format!("{:124}\0\x01IM", "MATLAB 5.0 MAT-file").into_bytes(), variable].concat()
}

/// The batch as Parquet, as an Arrow file and as a compressed Arrow stream.
fn columnar(source: ArrayRef, target: ArrayRef) -> [Vec<u8>; 3] {
    let batch = RecordBatch::try_from_iter([("source", source), ("target", target)]).unwrap();
    let mut parquet = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    let mut file = FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    let packed = IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD));
    let mut stream =
        StreamWriter::try_new_with_options(Vec::new(), &batch.schema(), packed.unwrap()).unwrap();
    parquet.write(&batch).unwrap();
    file.write(&batch).unwrap();
    stream.write(&batch).unwrap();
    [parquet.into_inner().unwrap(), file.into_inner().unwrap(), stream.into_inner().unwrap()]
}

impl Graph {
    pub fn pairs(&self) -> Vec<[i32; 2]> {
        (0..).zip(&self.0).flat_map(|(a, targets)| targets.iter().map(move |&b| [a, b])).collect()
    }

    /// A line for each edge from `@` to `$`, with nodes counted from `first`.
    fn edge_lines(&self, head: &str, line: &str, first: i32) -> String {
        let line = |[a, b]: [i32; 2]| {
            line.replace('@', &(a + first).to_string()).replace('$', &(b + first).to_string())
        };
        head.to_owned() + &self.pairs().into_iter().map(line).collect::<String>()
    }

    /// A line for each node `@`, with its targets for `$`, each spelled as `item`.
    fn node_lines(&self, line: &str, item: &str, between: &str) -> Vec<String> {
        let line = |(node, targets): (usize, &Vec<i32>)| {
            let items: Vec<_> = targets.iter().map(|b| item.replace('$', &b.to_string())).collect();
            line.replace('@', &node.to_string()).replace('$', &items.join(between))
        };
        self.0.iter().enumerate().map(line).collect()
    }

    /// The graph in every format.
    pub fn samples(&self) -> Vec<Sample> {
        let (pairs, nodes) = (self.pairs(), self.0.len() as i32);
        let [sources, targets] =
            [0, 1].map(|end| Vec::from_iter(pairs.iter().map(|pair| pair[end])));
        let edges = |head, line| self.edge_lines(head, line, 0).into_bytes();
        let market = format!(
            "%%MatrixMarket matrix coordinate real general\n{nodes} {nodes} {}\n",
            pairs.len()
        );
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&edges("# SNAP\n# FromNodeId\tToNodeId\n", "@\t$\n")).unwrap();
        let utf16 = self.edge_lines("\u{feff}src\tdst\r\n", "@\t$\r\n", 0);
        let work = "{\"id\":\"W@\",\"title\":\"T\",\"publication_year\":1,\"referenced_works\":[$],\
                    \"abstract_inverted_index\":{\"a\":[0]},\"updated_date\":\"2020-01-01\"}\n";
        let works = self.node_lines(work, "\"https://openalex.org/W$\"", ",");
        let graphml = format!(
            "<?xml version=\"1.0\"?>\n<graphml><key id=\"w\" for=\"edge\" attr.name=\"weight\"><default>1</default></key>\
             <key id=\"l\" for=\"node\" attr.name=\"label\"/><graph edgedefault=\"directed\">\n{}{}</graph></graphml>",
            self.node_lines(
                "<node id=\"@\"><data key=\"l\">a &amp; <![CDATA[b]]></data></node>\n",
                "",
                ""
            )
            .concat(),
            self.edge_lines(
                "",
                "<edge source=\"@\" target=\"$\"><data key=\"w\">2</data></edge>\n",
                0
            ),
        );
        let zipped =
            |name: &str, bytes, method| archive([(name.into(), bytes)].into_iter(), method);
        let deflated =
            zipped("d/edges.csv", edges("src,dst\n", "@,$\n"), CompressionMethod::Deflated);
        let papers = |header: &str, line, between| {
            (header.to_owned() + &self.node_lines(line, "$", between).concat()).into_bytes()
        };
        let ends = |end: usize| {
            Vec::from_iter(
                (0..=nodes).map(|n| pairs.iter().filter(|pair| pair[end] < n).count() as i32),
            )
        };
        let mut by_target = pairs.clone();
        by_target.sort_by_key(|pair| pair[1]);
        let (rows, ones) =
            (Vec::from_iter(by_target.iter().map(|pair| pair[0])), vec![1; pairs.len()]);
        let dense = Vec::from_iter(
            (0..nodes * nodes)
                .map(|at| i32::from(self.0[(at % nodes) as usize].contains(&(at / nodes)))),
        );
        let texts = StringArray::from_iter_values(sources.iter().map(i32::to_string));
        let lists = self.0.iter().map(|targets| Some(targets.iter().copied().map(Some)));
        let lists = ListArray::from_iter_primitive::<Int32Type, _, _>(lists);
        let [parquet, arrow, stream] =
            columnar(Arc::new(texts), Arc::new(Int32Array::from(targets.clone())));
        let [parquet_lists, arrow_lists, _] =
            columnar(Arc::new(Int32Array::from_iter_values(0..nodes)), Arc::new(lists));
        let csr = [
            ("indptr", &ends(0)[..]),
            ("indices", &targets),
            ("data", &ones),
            ("shape", &[nodes; 2]),
        ];
        let samples = [
            ("delimited", "e.csv", edges("source,target,weight\n", "@,$,1\n")),
            (
                "delimited",
                "e.csv",
                edges("A title\n\nID;Source;Target;Note\n", "x;\"@\";$;\"a;\"\"\nb\"\r\n"),
            ),
            ("delimited", "e.txt", edges("", "@  $ {'weight': 1}\n")),
            ("delimited", "e.txt.gz", gzip.finish().unwrap()),
            ("delimited", "e.zst", zstd::encode_all(&edges("", "@|$\n")[..], 1).unwrap()),
            ("delimited", "e.txt", utf16.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            (
                "delimited",
                "e.csv",
                format!("id,references\n{}", self.node_lines("@,\"[$]\"\n", "'$'", ", ").concat())
                    .into(),
            ),
            ("json", "e.jsonl", edges("", "{\"src\":@,\"dst\":\"$\",\"features\":[1,0.5]}\n")),
            (
                "json",
                "e.json",
                format!("{{{}}}", self.node_lines("\"@\": [$]", "$", ",").join(",")).into(),
            ),
            (
                "json",
                "e.json",
                format!("[{}{{}}]", self.edge_lines("", "{\n\"src\": @, \"dst\": $},", 0))
                    .replace(",{}", "")
                    .into(),
            ),
            ("openalex", "works", works.concat().into()),
            ("openalex", "works.json", format!("[{}]", works.join(",")).into()),
            (
                "openalex",
                "page.json",
                format!("{{\"meta\":{{}},\"results\":[{}]}}", works.join(",")).into(),
            ),
            (
                "papers",
                "lens.csv",
                papers("Lens ID,Title,Publication Year,References\n", "@,\"A, b\",2020,$\n", "; "),
            ),
            (
                "papers",
                "icite.csv",
                papers("pmid,title,year,cited_by,references\n", "@,A b,20200102,,$\n", " "),
            ),
            ("graphml", "g.graphml", graphml.into()),
            ("zip", "e.zip", zipped("e.zip", deflated.clone(), CompressionMethod::Stored)),
            ("zip", "e.zip", deflated),
            ("layouts", "e.adjlist", self.node_lines("@ $\n", "$", " ").concat().into()),
            ("layouts", "e.cites", edges("", "$\t@\n")),
            (
                "layouts",
                "e.tab",
                edges("DIRECTED\tcites\nNO_FEATURES\n", "1\tpaper:@\t|\tpaper:$\n"),
            ),
            ("layouts", "e.mtx", self.edge_lines(&market, "@ $ 1\n", 1).into()),
            ("layouts", "raw/edge.csv", edges("", "@,$\n")),
            (
                "numpy",
                "e.npy",
                npy(&format!("2, {}", pairs.len()), &[&sources[..], &targets].concat()),
            ),
            ("numpy", "e.npz", npz(&csr)),
            ("matlab", "e.mat", matlab(5, nodes, &[&rows, &ends(1), &ones], false)),
            ("matlab", "e.mat", matlab(5, nodes, &[&rows, &ends(1), &ones], true)),
            ("matlab", "e.mat", matlab(12, nodes, &[&dense], false)),
            ("columnar", "e.parquet", parquet),
            ("columnar", "e.parquet", parquet_lists),
            ("columnar", "e.arrow", arrow),
            ("columnar", "e.arrow", arrow_lists),
            ("columnar", "e.arrows", stream),
        ];
        samples.into_iter().map(|(parser, name, bytes)| Sample { parser, name, bytes }).collect()
    }
}

/// Files about nodes, for the paths that edges do not reach.
pub fn node_samples() -> Vec<Sample> {
    let texts = [
        ("delimited", "f.csv", "node,feature,value\na,x,2\na,y,\"0,5\"\nb,x,1e3\n"),
        (
            "delimited",
            "f.csv",
            ",0,1,label,year\n0,0.5,1,\"('a', 'b')\",2020-01-02\n1,2,3,NA,1999\n",
        ),
        (
            "delimited",
            "f.tsv",
            "id\ttitle\tfeatures\n1\t\"Zoë \\\"q\\\"\t[1 2]\n2\t图 b\t0.1;0.2\n",
        ),
        ("delimited", "f.csv", ";a;b;c\na;0;1;0\nb;1;0;1\nc;0;1;0\n"),
        ("delimited", "f.csv", "id,a,b,c,d,label\np,0.5,1,-2,1e3,x\nq,0,0,0,0,y\n"),
        (
            "papers",
            "works.csv",
            "id,title,abstract_inverted_index,primary_topic,referenced_works\n\
             W1,A,\"{'a': [0], 'b\\x01': [1]}\",\"{'id': 'T1', 'field': {'display_name': 'F'}}\",W1|W2\n",
        ),
        (
            "papers",
            "savedrecs.txt",
            "PT\tTI\tPY\tDI\tUT\nJ\t\"A b\t1999\thttps://doi.org/10.1/A%3C\tWOS:1\t\n",
        ),
        (
            "papers",
            "p.csv",
            "doi,title,references\n10.1/A,x,\"10.1/b;c; doi:10.1/a\"\n10.1/b;c,y,\n",
        ),
        (
            "openalex",
            "works.jsonl",
            "{\"id\":\"W1\",\"primary_topic\":{\"field\":{\"id\":\"f/1\",\"display_name\":\"F\"}},\
             \"abstract_inverted_index\":{\"a\":[0,2],\"b\":[1]},\"updated_date\":1600000000000}\n",
        ),
        ("layouts", "f.content", "a\t0\t1\tml\nb\t1\t1\tdb\n"),
        ("layouts", "f.tab", "NODE\tpaper\nx\n7\tlabel=2\tw-a=0.5\tsummary=w-a\n"),
        ("layouts", "f_na.adjlist", "1 10 11\n2 11\n10 1\n11 1 2\n"),
        ("layouts", "f.mtx", "%%MatrixMarket matrix array real symmetric\n2 2\n1\n0\n1\n"),
        ("layouts", "raw/node-label.csv", "1,0\n0,1\n"),
    ];
    let texts =
        texts.into_iter().map(|(parser, name, text)| Sample { parser, name, bytes: text.into() });
    let matrix =
        |shape| Sample { parser: "numpy", name: "f.npy", bytes: npy(shape, &[1, 0, 3, 4]) };
    texts.chain(["4, 1", "1, 4"].map(matrix)).collect()
}
