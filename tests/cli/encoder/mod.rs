//! `--encoder`, with a tiny synthetic model and no network.

mod model;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;

use djcane::internal::Random;
use ndarray::ArrayView1;

pub use self::model::TinyBert;
use crate::support::{Sandbox, stderr};

const JOB: &str = "--text text.csv --encoder model --content-dimensions 32 --memory 128MiB";

fn cosine(left: &[f32], right: &[f32]) -> f32 {
    let [left, right] = [left, right].map(ArrayView1::from);
    left.dot(&right) / (left.dot(&left) * right.dot(&right)).sqrt()
}

/// Texts of one to twelve words, of a vocabulary of 80. An even node's are of the first half.
fn texts(count: usize) -> Vec<String> {
    let mut random = Random::new(&[5]);
    let mut word = || String::from_iter((0..4).map(|_| (b'a' + random.below(26) as u8) as char));
    let words = Vec::from_iter((0..80).map(|_| word()));
    let text = |node: usize| {
        let chosen = (0..=node % 12).map(|_| &*words[40 * (node % 2) + random.below(40)]);
        Vec::from_iter(chosen).join(" ")
    };
    (0..count).map(text).collect()
}

fn table(prefix: &str, texts: &[String]) -> String {
    let rows = texts.iter().enumerate().map(|(node, text)| format!("{prefix}{node},{text}\n"));
    "node,text\n".to_owned() + &rows.collect::<String>()
}

fn with_model(texts: &[String]) -> Sandbox {
    let sandbox = Sandbox::new();
    TinyBert::new(1).write(&sandbox, "model", "mean_tokens");
    sandbox.write("text.csv", table("n", texts));
    let labels = (0..texts.len() / 2).map(|node| format!("n{node},c{}\n", node % 2));
    sandbox.write("labels.csv", "node,label\n".to_owned() + &labels.collect::<String>());
    sandbox
}

#[test]
fn raw_vectors_are_the_models_under_each_pooling() {
    let mut texts = texts(150);
    texts[7].clear();
    let sandbox = with_model(&texts);
    let model = TinyBert::new(1);
    for pooling in ["mean_tokens", "cls_token", "max_tokens"] {
        model.write(&sandbox, "model", pooling);
        sandbox.ok("embed --text text.csv --encoder model --encoder-mode raw --out run");
        let vectors = sandbox.vectors("run/embeddings.parquet");
        for (node, text) in texts.iter().enumerate() {
            let found =
                cosine(&vectors[&format!("n{node}")], &model.encode(text, pooling).to_vec());
            assert!(found > 0.998, "{pooling} of {text:?}: {found}");
        }
    }
}

#[test]
fn threads_stripes_and_workers_change_no_byte_and_other_weights_do() {
    let sandbox = with_model(&texts(700));
    sandbox.ok(&format!("embed {JOB} --threads 1 --out one"));
    sandbox.ok(&format!("embed {JOB} --threads 3 --out three"));
    assert_eq!(sandbox.hashes("one"), sandbox.hashes("three"));
    let mut shared = 0;
    loop {
        let orders = sandbox.ok(&format!("commit {JOB} --partitions 3 --out workers")).stdout;
        let orders = String::from_utf8(orders).unwrap();
        if orders.is_empty() {
            break;
        }
        shared += orders.matches("encode-texts").count();
        orders.lines().for_each(|order| drop(sandbox.ok(&format!("task {order}"))));
    }
    assert_eq!(shared, 3);
    assert_eq!(sandbox.hashes("one"), sandbox.hashes("workers"));

    assert!(sandbox.result(&format!("plan {JOB} --out new")).to_string().contains("encode texts"));
    TinyBert::new(2).write(&sandbox, "model", "mean_tokens");
    sandbox.ok(&format!("embed {JOB} --out one"));
    assert_ne!(sandbox.hashes("one"), sandbox.hashes("three"));
}

#[test]
fn a_run_carries_its_encoder_through_predict_pack_explain_and_update() {
    let texts = texts(300);
    for mode in ["full", "fast"] {
        let sandbox = with_model(&texts);
        sandbox.ok(&format!("run {JOB} --encoder-mode {mode} --labels labels.csv --out run"));
        fs::remove_dir_all(sandbox.path("model")).unwrap();
        sandbox.ok("pack run --output packed");
        let old = sandbox.vectors("run/embeddings.parquet");
        let check = |file: &str| {
            let new = sandbox.vectors(file);
            for node in 0..20 {
                let found = cosine(&new[&format!("copy{node}")], &old[&format!("n{node}")]);
                assert!(found > 0.9999, "{mode}, {file}: {found}");
            }
        };
        sandbox.write("new.csv", table("copy", &texts[..20]));
        for run in ["run", "packed"] {
            sandbox.ok(&format!("predict {run} --text new.csv --output {run}.parquet"));
            check(&format!("{run}.parquet"));
            sandbox.ok(&format!("explain {run} n201"));
            assert_eq!(sandbox.result(&format!("update {run} --text new.csv"))["new_content"], 20);
            check(&format!("{run}/embeddings.parquet"));
            assert_eq!(sandbox.result(&format!("update {run} --text new.csv"))["changed"], false);
        }

        // The same words in another order are another text, but only to the encoder itself.
        let reversed = Vec::from_iter(texts[5].rsplit(' ')).join(" ");
        sandbox.write("reversed.csv", format!("node,text\nn5,{reversed}\n"));
        assert_eq!(sandbox.result("update run --text reversed.csv")["changed"], mode == "full");
        let new = sandbox.vectors("run/embeddings.parquet");
        assert_eq!([new["n5"] != old["n5"], new["n6"] == old["n6"]], [mode == "full", true]);
    }
}

#[test]
fn the_fast_mode_learns_which_texts_the_encoder_finds_alike() {
    let sandbox = with_model(&texts(6000));
    let modes = ["--encoder model --encoder-mode raw", "--encoder model --encoder-mode fast", ""];
    let [raw, fast, words] = modes.map(|flags| {
        sandbox.ok(&format!("embed --text text.csv {flags} --out run"));
        let vectors = sandbox.vectors("run/embeddings.parquet");
        // Pairs of one length, since the words can't tell the positions of tokens.
        let pair = |at| {
            cosine(&vectors[&format!("n{}", 12 * at + 2)], &vectors[&format!("n{}", 12 * at + 14)])
        };
        let cosines = Vec::from_iter((0..490).map(pair));
        let mean = cosines.iter().sum::<f32>() / cosines.len() as f32;
        Vec::from_iter(cosines.iter().map(|cosine| cosine - mean))
    });
    let [fast, words] = [fast, words].map(|cosines| cosine(&cosines, &raw));
    assert!(fast > words + 0.1, "correlations of {fast} and {words}");
}

#[test]
fn a_query_is_matched_by_rare_words_and_by_the_encoder() {
    let mut texts = texts(200);
    texts[3] = "zzzzyzzzz".into();
    texts[11] += " rarity";
    let sandbox = with_model(&texts);
    sandbox.ok(&format!("embed {JOB} --out run"));
    sandbox.ok("pack run --output packed");
    for run in ["run", "packed"] {
        let first = |query| sandbox.result(&format!("similar {run} --query {query}"))[0].clone();
        assert_eq!(first("rarity")["node"], "n11");
        // No text has this word, but one has nearly its tokens.
        assert_eq!(first("zzzzzzzzz")["node"], "n3");
    }
}

#[test]
fn a_model_that_cannot_run_is_refused_by_name() {
    let sandbox = with_model(&texts(20));
    for (file, old, new, named) in [
        ("config.json", "\"bert\"", "\"mpnet\"", "mpnet"),
        ("config.json", "gelu", "relu", "relu"),
        ("config.json", "heads\":4", "heads\":0", "0 heads"),
        ("config.json", "layers\":2", "layers\":3", "encoder.layer.2.attention.self.query.weight"),
        ("config.json", "128", "64", "shape"),
        ("modules.json", "models.Pooling", "models.Dense", "Dense"),
        ("1_Pooling/config.json", "mean_tokens", "lasttoken", "lasttoken"),
        ("tokenizer.json", "WordPiece", "BPE", "tokenizer"),
    ] {
        let file = format!("model/{file}");
        let good = sandbox.text(&file);
        sandbox.write(&file, good.replace(old, new));
        let message = sandbox.fails(2, &format!("embed {JOB} --out run"));
        assert!(message.contains(named), "{message}");
        sandbox.write(&file, good);
    }
    let weights = fs::read(sandbox.path("model/model.safetensors")).unwrap();
    sandbox.write("model/model.safetensors", &weights[..weights.len() / 2]);
    assert!(sandbox.fails(2, &format!("embed {JOB} --out run")).contains("not a whole"));

    sandbox.write("edges.csv", "a,b\nb,c\n");
    for (flags, named) in [
        ("--edges edges.csv --encoder model", "needs --text"),
        ("--text text.csv --encoder ./missing", "is a folder, or a name"),
        ("--text text.csv --encoder-mode fast", "only with"),
        ("--text text.csv --encoder model --content autoencoder", "only with"),
    ] {
        let message = sandbox.fails(2, &format!("embed {flags} --out run"));
        assert!(message.contains(named), "{message}");
    }
}

/// Serves `folder` as the hub would the model `tiny/bert`, and returns the address.
fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let body = match request[0].split(' ').nth(1).unwrap() {
                "/api/models/tiny/bert/revision/main" => Some(br#"{"sha": "abc"}"#.to_vec()),
                path => path
                    .strip_prefix("/tiny/bert/resolve/abc/")
                    .and_then(|file| fs::read(folder.join(file)).ok()),
            };
            let status = if body.is_some() { "200 OK" } else { "404 Not Found" };
            let body = body.unwrap_or_default();
            let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len());
            stream.write_all(&[head.as_bytes(), &body].concat()).unwrap();
        }
    });
    address
}

#[test]
fn a_named_model_is_downloaded_once_into_the_hubs_cache() {
    let sandbox = with_model(&texts(50));
    fs::remove_file(sandbox.path("model/modules.json")).unwrap();
    sandbox.ok("embed --text text.csv --encoder model --out local");
    let address = serve(sandbox.path("model"));
    let embed = |name: &str, offline: &str| {
        let mut command =
            sandbox.command(&format!("embed --text text.csv --encoder {name} --out run"));
        command.env_clear().env("HF_ENDPOINT", &address).env("HF_HOME", sandbox.path("home"));
        let output = command.env("HF_HUB_OFFLINE", offline).output().unwrap();
        (output.status.code().unwrap(), stderr(&output))
    };
    assert!(matches!(embed("tiny/bert", "1"), (2, message) if message.contains("HF_HUB_OFFLINE")));
    assert!(matches!(embed("tiny/other", "0"), (2, message) if message.contains("tiny/other")));
    assert!(matches!(embed("tiny/bert", "0"), (0, notes) if notes.contains("downloading")));
    assert_eq!(sandbox.hashes("run"), sandbox.hashes("local"));
    assert_eq!(sandbox.text("home/hub/models--tiny--bert/refs/main"), "abc");
    assert!(sandbox.path("home/hub/models--tiny--bert/snapshots/abc/model.safetensors").is_file());
    assert_eq!(embed("tiny/bert", "1").0, 0);
}
