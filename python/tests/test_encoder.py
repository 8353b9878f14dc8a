"""The real all-MiniLM-L6-v2, which is downloaded, against ONNX Runtime's full-precision export."""

import djcane
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ABSTRACT = (
    "We study random walks on graphs with 10^9 edges (and more), and show that a skip-gram model "
    "can be trained out-of-core. Experiments on citation networks give a micro-F1 of 88.2%. "
)
TEXTS = {
    "title": "Semi-Supervised Classification with Graph Convolutional Networks",
    "folding": "How polypeptide chains reach their native conformation",
    "stars": "The collapse of massive stars into black holes",
    "abstract": 4 * ABSTRACT,
    "overlong": 200 * ABSTRACT,
    "empty": "",
    "accents": "Über «Graphen» — l'été à Zürich, İstanbul\u200b [SEP] 🙂",
    "russian": "Случайные блуждания на больших графах",
    "chinese": "图神经网络的半监督学习",
    "hindi": "हिन्दी भाषा का व्याकरण",
}
TABLE = pd.DataFrame({"node": list(TEXTS), "text": list(TEXTS.values())})


def embed(**settings):
    return djcane.embed(text=TABLE, encoder=MODEL, progress=False, **settings)


@pytest.fixture(scope="module")
def reference():
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    session = onnxruntime.InferenceSession(path)

    def encode(text):
        ids = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        vector = session.run(None, inputs)[0][0].mean(axis=0)
        return vector / np.linalg.norm(vector)

    return encode


def test_raw_vectors_are_the_models(reference):
    run = embed(encoder_mode="raw")
    cosines = {id: row @ reference(TEXTS[id]) for id, row in zip(run.ids, run.content, strict=True)}
    assert cosines.keys() == TEXTS.keys()
    assert min(cosines.values()) >= 0.99, cosines


def test_a_query_finds_a_text_that_has_none_of_its_words():
    run = embed()
    assert run.similar(query="protein folding")["node"][0].as_py() == "folding"
    assert run.similar(query="supernova")["node"][0].as_py() == "stars"
