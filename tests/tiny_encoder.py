"""A sentence encoder small enough to check by hand: each word has a fixed vector."""

import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

# The words of one group mean nearly the same.
GROUPS = [
    ["loud", "harsh", "caw", "noisy"],
    ["soft", "sweet", "trill", "gentle"],
    ["low", "hollow", "hoot", "deep"],
]
WORDS = ["[UNK]", *(word for group in GROUPS for word in group)]
VECTORS = 0.05 * np.random.default_rng(0).normal(size=(len(WORDS), 4)).astype("f4")
VECTORS[np.arange(1, 13), np.arange(3).repeat(4)] += 1


def write_encoder(folder, pooling="mean_tokens", limit=16):
    """Write it in sentence-transformers' layout, and return the folder."""
    tokenizer = Tokenizer(models.WordLevel({word: k for k, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = (
        normalizers.Lowercase(),
        pre_tokenizers.Whitespace(),
    )
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"])
        for name in ("input_ids", "attention_mask")
    ]
    output = helper.make_tensor_value_info("states", TensorProto.FLOAT, ["batch", "length", 4])
    node = helper.make_node("Gather", ["vectors", "input_ids"], ["states"])
    graph = helper.make_graph(
        [node], "tiny", inputs, [output], [numpy_helper.from_array(VECTORS, "vectors")]
    )
    files = {
        "onnx/model.onnx": helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=7
        ).SerializeToString(),
        "tokenizer.json": tokenizer.to_str().encode(),
        "1_Pooling/config.json": json.dumps({f"pooling_mode_{pooling}": True}).encode(),
        "sentence_bert_config.json": json.dumps({"max_seq_length": limit}).encode(),
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
