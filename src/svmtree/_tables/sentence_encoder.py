"""A frozen, pretrained network that turns a text into a vector, run by ONNX Runtime."""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from svmtree._tables.cells import compose
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, batch_slices
from svmtree._utils.extras import import_extra
from svmtree._utils.fields import Fields
from svmtree._utils.text import format_list
from svmtree._utils.workers import Workers, thread_count

POOLINGS = ("mean", "cls", "max", "lasttoken")
POOLED_OUTPUT = "sentence_embedding"  # A graph that has this output does its own pooling.
_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
_OUTSIDE_WEIGHTS = b"\x0a\x08location\x12"  # A tensor's entry for its file, as a protocol buffer.
_BATCH_TOKENS = 512  # In one call. Small batches need little memory, and share out among threads.
_CHARACTERS_PER_TOKEN = 40  # The rest of a long text would only be tokenized to be cut off.


@dataclass(frozen=True, eq=False)
class SentenceEncoder:
    """Holds the whole network and its tokenizer, so that a saved model needs no other file."""

    name: str
    graph: Array  # The bytes of an ONNX file.
    tokenizer: str  # The text of a tokenizer.json, which holds the length limit.
    pooling: str
    width: int
    prompt: str = ""  # What the model wants before every text.
    n_jobs: int | None = None

    def embed(self, texts: list[str], show_progress: bool = False) -> Array:
        """Return a vector of unit length for each text, shape (len(texts), width)."""
        from tqdm import tqdm

        places = {text: k for k, text in enumerate(dict.fromkeys(texts))}
        ids = self.tokenize(list(places))
        out = np.zeros((len(places), self.width))
        _ = self.session  # Loaded once, before the threads start.

        def run(rows: Array) -> None:
            out[rows] = self.run(np.array([ids[row] for row in rows], np.int64))
            bar.update(rows.size)

        # Texts of one length need no padding, so a vector does not depend on its batch.
        lengths = np.array(list(map(len, ids)))
        groups = ((np.flatnonzero(lengths == n), n) for n in np.unique(lengths[lengths > 0])[::-1])
        most = 1 if self.mixes_rows else _BATCH_TOKENS
        batches = [rows[part] for rows, n in groups for part in batch_slices(rows.size, most / n)]
        style: Any = {"unit": " texts", "leave": False, "file": sys.stderr}
        with (
            tqdm(desc="encoding", total=len(ids), disable=not show_progress, **style) as bar,
            Workers(thread_count(self.n_jobs)) as workers,
        ):
            workers.map(run, batches)
        out /= np.maximum(np.linalg.norm(out, axis=1, keepdims=True), 1e-12)
        return out[[places[text] for text in texts]]

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        """Return the token numbers of each text, cut to the model's length limit."""
        tokenizer = self._tokenizer
        most = _CHARACTERS_PER_TOKEN * tokenizer.truncation["max_length"]
        kept = slice(most) if tokenizer.truncation["direction"] == "right" else slice(-most, None)
        return [tokenizer.encode(self.prompt + compose(text[kept])).ids for text in texts]

    def run(self, ids: Array) -> Array:
        """Return the pooled vectors of some texts' tokens, which have shape (n_texts, length)."""
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        inputs = {each.name: given[each.name] for each in self.session.get_inputs()}
        try:
            (found,) = self.session.run([self.output_name], inputs)
            if found.ndim == 3:
                pooled = {"mean": found.mean(1), "cls": found[:, 0], "max": found.max(1)}
                found = pooled.get(self.pooling, found[:, -1])
            return found.reshape(len(ids), self.width or -1)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise self._unusable("network", error) from None

    @cached_property
    def mixes_rows(self) -> bool:
        """Whether the network is quantised with one scale for all the texts that it is given."""
        return b"DynamicQuantize" in self.graph.tobytes()

    @property
    def output_name(self) -> str:
        names = [output.name for output in self.session.get_outputs()]
        return POOLED_OUTPUT if POOLED_OUTPUT in names else names[0]

    @cached_property
    def session(self) -> Any:
        runtime = import_extra("onnxruntime", "encoder")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1  # `embed` runs batches side by side instead.
        options.log_severity_level = 4  # Fatal only: the others come as exceptions.
        content = self.graph.tobytes()
        if _OUTSIDE_WEIGHTS in content:  # ONNX Runtime would look for them in the working folder.
            raise ValueError(
                f"The encoder {self.name!r} keeps its weights beside model.onnx, where a saved "
                "model cannot hold them. Save its network as a single file."
            )
        try:
            session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise self._unusable("network", error) from None
        others = [each.name for each in session.get_inputs() if each.name not in _INPUTS]
        if others:
            raise ValueError(
                f"The network of the encoder {self.name!r} takes the input {others[0]!r}, but "
                f"svmtree gives only {format_list(_INPUTS)}."
            )
        return session

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizers = import_extra("tokenizers", "encoder")
        try:
            tokenizer = tokenizers.Tokenizer.from_str(self.tokenizer)
            if tokenizer.truncation is None:
                raise ValueError("it has no length limit")
        except Exception as error:  # That is what the library raises.
            raise self._unusable("tokenizer", error) from None
        return tokenizer

    def _unusable(self, part: str, error: Exception) -> ValueError:
        cause = " ".join(str(error).split())[:200]
        return ValueError(
            f"The {part} of the encoder {self.name!r} is damaged or unusable ({cause})."
        )

    def serialize(self) -> Content:
        return {
            "name": self.name,
            "graph": self.graph,
            "tokenizer": self.tokenizer,
            "pooling": self.pooling,
            "width": self.width,
            "prompt": self.prompt,
            "n_jobs": self.n_jobs,
        }

    @classmethod
    def deserialize(cls, fields: Fields) -> Self:
        name, tokenizer, prompt = (
            fields.value(key, str) for key in ("name", "tokenizer", "prompt")
        )
        graph = fields.array("graph", np.uint8, None)
        pooling = fields.choice("pooling", POOLINGS)
        n_jobs = fields.whole("n_jobs", -(2**31), 2**31) if fields.has("n_jobs") else None
        return cls(
            name, graph, tokenizer, pooling, fields.whole("width", 1, 1 << 16), prompt, n_jobs
        )
