"""Read a sentence encoder from a folder or the hub, in sentence-transformers' layout."""

import contextlib
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from svmtree._preprocessing.sentence_encoder import POOLED_OUTPUT, POOLINGS, SentenceEncoder
from svmtree._utils.extras import import_extra
from svmtree._utils.files import PathLike

_GRAPHS = ("onnx/model.onnx", "model.onnx")
_LONGEST = 512  # Tokens, for a model that states no limit.


def load_encoder(source: PathLike, show_progress: bool = False) -> SentenceEncoder:
    """Return the encoder in a folder, or else the hub's of that name, after a trial run."""
    name = os.fspath(source)
    for module in ("onnxruntime", "tokenizers"):  # Before a long download.
        import_extra(module, "encoder")
    folder = Path(name if os.path.isdir(name) else _download(name, show_progress))
    graph = next((folder / file for file in _GRAPHS if (folder / file).is_file()), None)
    if not graph or not (folder / "tokenizer.json").is_file():
        raise ValueError(f"The encoder {name!r} needs the files tokenizer.json and {_GRAPHS[0]}.")
    try:
        encoder, has_layers = _read_files(name, folder, graph)
    except (AttributeError, KeyError, TypeError, json.JSONDecodeError, UnicodeError) as error:
        raise ValueError(f"The settings of the encoder {name!r} are damaged ({error}).") from None
    trial = encoder.run(np.array(encoder.tokenize(["a trial run"]), np.int64))
    if has_layers and encoder.output_name != POOLED_OUTPUT:
        raise ValueError(f"The encoder {name!r} has layers after pooling that its ONNX file lacks.")
    return replace(encoder, width=trial.shape[1])


def _read_files(name: str, folder: Path, graph: Path) -> tuple[SentenceEncoder, bool]:
    """Return the encoder without its width, and whether dense layers follow its pooling."""

    def read(file: str) -> Any:
        return json.loads(path.read_bytes()) if (path := folder / file).is_file() else {}

    tokenizer, options = read("tokenizer.json"), read("config_sentence_transformers.json")
    limit = (
        read("sentence_bert_config.json").get("max_seq_length")
        or (tokenizer.get("truncation") or {}).get("max_length")
        or min(read("tokenizer_config.json").get("model_max_length", _LONGEST), _LONGEST)
    )
    cut = {"direction": "Right", "max_length": limit, "strategy": "LongestFirst", "stride": 0}
    text = json.dumps(tokenizer | {"truncation": cut, "padding": None})
    prompt = options.get("prompts", {}).get(options.get("default_prompt_name"), "")
    pooling, content = (
        _choose_pooling(name, read("1_Pooling/config.json")),
        np.fromfile(graph, np.uint8),
    )
    has_layers = any(module["type"].endswith("Dense") for module in read("modules.json"))
    return SentenceEncoder(name, content, text, pooling, 0, prompt), has_layers


def _choose_pooling(name: str, settings: dict[str, Any]) -> str:
    modes = [
        k.split("_", 2)[2] for k, on in settings.items() if k.startswith("pooling_mode_") and on
    ]
    modes = [mode.removesuffix("_tokens").removesuffix("_token") for mode in modes]
    pooling = "+".join(modes) or settings.get("pooling_mode", "mean")
    if pooling not in POOLINGS:
        raise ValueError(f"The encoder {name!r} pools by {pooling}, which is not supported.")
    return pooling


def _download(name: str, show_progress: bool) -> str:
    """Return the folder of a hub model in the hub's cache, which also serves without a network."""
    hub, utils = (import_extra(f"huggingface_hub{part}", "encoder") for part in ("", ".utils"))
    wanted = [*_GRAPHS, "tokenizer*.json", "*config*.json", "modules.json"]
    try:
        with contextlib.nullcontext() if show_progress else utils.disable_progress_bars():
            return hub.snapshot_download(name, allow_patterns=wanted)
    except Exception as error:  # Its own errors, and those of its HTTP client.
        answered = any(hasattr(each, "response") for each in (error, error.__cause__))
        if answered or isinstance(error, utils.HFValidationError):
            raise ValueError(
                f"The encoder {name!r} was not found, as a folder or on the hub."
            ) from None
        raise ConnectionError(
            f"The encoder {name!r} is no folder, and the hub cannot be reached. "
            "Check the network, or pass a folder that holds the model."
        ) from None
