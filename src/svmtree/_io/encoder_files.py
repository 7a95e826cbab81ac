"""Read a sentence encoder from a folder or the hub, in sentence-transformers' layout."""

import contextlib
import json
import os
import re
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path
from typing import Any

import numpy as np

from svmtree._tables.sentence_encoder import POOLED_OUTPUT, POOLINGS, SentenceEncoder
from svmtree._utils.archive import Content
from svmtree._utils.extras import import_extra
from svmtree._utils.files import PathLike
from svmtree._utils.text import format_list

_GRAPHS = ("onnx/model.onnx", "model.onnx")
_LONGEST = 512  # Tokens, for a model that states no limit.
_NO_LIMIT = 10**9  # Transformers writes a huge number for none.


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
        encoder, layers = _read_files(name, folder, graph)
    except (AttributeError, KeyError, TypeError, json.JSONDecodeError, UnicodeError) as error:
        raise ValueError(f"The settings of the encoder {name!r} are damaged ({error}).") from None
    trial = encoder.run(np.array(encoder.tokenize(["a trial run"]), np.int64))
    if layers and encoder.output_name != POOLED_OUTPUT:
        raise ValueError(
            f"The encoder {name!r} has layers after pooling that its ONNX file lacks: "
            f"{format_list(layers)}."
        )
    return replace(encoder, name=public_name(name), width=trial.shape[1])


def public_name(source: PathLike) -> str:
    """Return what a saved model calls an encoder: its name on the hub, and never a path."""
    name = os.fspath(source)
    return Path(name).resolve().name if os.path.isdir(name) else name


def _read_files(name: str, folder: Path, graph: Path) -> tuple[SentenceEncoder, list[str]]:
    """Return the encoder without its width, and its layers that are neither network nor pooling."""

    def read(*parts: str) -> Any:
        path = folder.joinpath(*parts)
        return json.loads(path.read_bytes()) if path.is_file() else {}

    paths = {each["type"].rpartition(".")[2]: each.get("path", "") for each in read("modules.json")}
    network = paths.get("Transformer", "")
    pooling = read(paths.get("Pooling", "1_Pooling"), "config.json")
    options = read("config_sentence_transformers.json")
    prompt = (options.get("prompts") or {}).get(options.get("default_prompt_name"), "")
    if prompt and not pooling.get("include_prompt", True):
        raise _unsupported(name, "include_prompt to false")
    if options.get("truncate_dim"):
        raise _unsupported(name, "truncate_dim")
    tokenizer = _prepare_tokenizer(
        read("tokenizer.json"),
        read(network, "sentence_bert_config.json"),
        read(network, "tokenizer_config.json"),
        read(network, "config.json"),
    )
    content = np.fromfile(graph, np.uint8)
    encoder = SentenceEncoder(name, content, tokenizer, _choose_pooling(name, pooling), 0, prompt)
    return encoder, [kind for kind in paths if kind not in ("Transformer", "Pooling", "Normalize")]


def _prepare_tokenizer(tokenizer: Content, own: Content, general: Content, network: Content) -> str:
    """Return a tokenizer.json that cuts and lowers texts as sentence-transformers would."""
    stated = general.get("model_max_length", _NO_LIMIT)
    limits = [stated, network.get("max_position_embeddings", _NO_LIMIT)]
    if stated >= _NO_LIMIT:
        limits.append((tokenizer.get("truncation") or {}).get("max_length", _LONGEST))
    cut = {
        "direction": general.get("truncation_side", "right").title(),
        "max_length": own.get("max_seq_length") or min(limits),
        "strategy": "LongestFirst",
        "stride": 0,
    }
    changes: Content = {"truncation": cut, "padding": None}
    if own.get("do_lower_case"):
        steps = [{"type": "Lowercase"}, *filter(None, [tokenizer.get("normalizer")])]
        changes["normalizer"] = {"type": "Sequence", "normalizers": steps}
    return json.dumps(tokenizer | changes)


def _choose_pooling(name: str, settings: Content) -> str:
    switches = [key for key, on in settings.items() if key.startswith("pooling_mode_") and on]
    modes = [re.sub("^pooling_mode_|_tokens?$", "", key) for key in switches]
    stated = settings.get("pooling_mode") or modes or "mean"
    pooling = stated if isinstance(stated, str) else "+".join(stated)
    if pooling not in POOLINGS:
        raise ValueError(f"The encoder {name!r} pools by {pooling}, which is not supported.")
    return pooling


def _unsupported(name: str, setting: str) -> ValueError:
    return ValueError(f"The encoder {name!r} sets {setting}, which is not supported.")


def _download(name: str, show_progress: bool) -> str:
    """Return the folder of a hub model in the hub's cache, which also serves without a network."""
    hub, utils = (import_extra(f"huggingface_hub{part}", "encoder") for part in ("", ".utils"))
    wanted = [*_GRAPHS, "tokenizer*.json", "*config*.json", "modules.json"]
    try:
        with contextlib.nullcontext() if show_progress else utils.disable_progress_bars():
            return hub.snapshot_download(name, allow_patterns=wanted)
    except utils.HFValidationError:
        raise _explain_status(name, HTTPStatus.NOT_FOUND, gated=False) from None
    except Exception as error:  # Its own errors, and those of its HTTP client.
        causes = [error, error.__cause__]
        answers = [getattr(each, "response", None) for each in causes]
        status = next((each.status_code for each in answers if each is not None), None)
        gated = any(isinstance(each, utils.GatedRepoError) for each in causes)
        raise _explain_status(name, status, gated) from None


def _explain_status(name: str, status: int | None, gated: bool) -> Exception:
    """Return the error for the hub's answer, or for none."""
    if gated or status == HTTPStatus.FORBIDDEN:
        return ValueError(
            f"The hub refuses access to the encoder {name!r}. "
            "Accept its terms there, and set HF_TOKEN."
        )
    # To a stranger, the hub says "unauthorised" whether a model is private or does not exist.
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.UNAUTHORIZED):
        return ValueError(
            f"The encoder {name!r} was not found, as a folder or on the hub. "
            "A private one needs HF_TOKEN."
        )
    if status:
        return ConnectionError(
            f"The hub is busy or down (status {status}), so the encoder {name!r} cannot be "
            "fetched. Try again later, or pass a folder that holds the model."
        )
    return ConnectionError(
        f"The encoder {name!r} is no folder, and the hub cannot be reached. "
        "Check the network, or pass a folder that holds the model."
    )
