"""A model as a JSON file. Its head is for reviewers, and `model` has the rest of the record.

The checksum covers all but the labels and descriptions. It is taken of the values and not of the
bytes, so an editor or a formatter may change the layout, the line ends and the encoding.
"""

import hashlib
import json
import re
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from streamclust.algorithms.base import algorithm_class
from streamclust.algorithms.core.scores import ScoreTable
from streamclust.model import Model, text
from streamclust.options import MethodOptions, Options
from streamclust.options.base import Scope
from streamclust.source.vocabulary import Profiles
from streamclust.store.records import NewerReleaseError, plain, typed
from streamclust.util.errors import LimitError, UsageError

FORMAT = 1
MAX_BYTES = 50 * 10**6
# The options that a file lists. SQL is left out: it may hold addresses and secrets.
FILE_OPTIONS = Options.names(Scope.RESULT) - {"query", "where", "model"}

_FORMAT_KEY = "streamclust_format"
_EDITABLE = ("label", "description")
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")
_CONFLICT_MARKER = re.compile(rb"^<{7} ", re.MULTILINE)
_RESTORE = "Restore it from git, or write it again with save or fit."


class ModelFile(NamedTuple):
    model: Model
    checksum: str  # two files that have the same one differ only in what users may edit
    content: bytes


def model_bytes(model: Model) -> bytes:
    """`model` has its `segments`, and its origin's source and options."""
    document = _document(model)
    for name in ("options", "model"):  # as they would be read, in one order
        document[name] = text.parsed(json.dumps(document[name], sort_keys=True))
    body = document.pop("model")
    checksum = _checksum(document | {"model": body})
    content = f"{text.laid_out(document | {'checksum': checksum, 'model': body})}\n".encode()
    if len(content) > MAX_BYTES:
        raise LimitError(
            f"The model takes {len(content) / 1e6:,.0f} MB, and a model file may have "
            f"{MAX_BYTES / 1e6:.0f}. Fit it with fewer clusters, fewer columns or a --min-support."
        )
    return content


def read_model_file(path: str | PathLike[str]) -> ModelFile:
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot open the model file {path}: {error.strerror}.") from None
    try:
        return model_file_of(content)
    except UsageError as error:
        raise UsageError(f"The model file {path} {error}") from None


def model_file_of(content: bytes) -> ModelFile:
    """The message of an error goes on from the file's name."""
    document = _parsed(content)
    checksum = document.pop("checksum", None)
    try:
        if checksum != _checksum(document):
            raise UsageError(
                f"is damaged, or was edited beyond its labels and descriptions. {_RESTORE}"
            )
        return ModelFile(_model(document), checksum, content)
    except NewerReleaseError as error:
        raise _from_newer_release(error.sign) from None
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise UsageError(f"is damaged: a part of it is missing or wrong. {_RESTORE}") from None


def _document(model: Model) -> dict[str, Any]:
    columns = [field.column.name for field in model.plan.fields]
    body = plain(_bare(model), lambda array: text.written(array, columns))
    del body["segments"]
    if body["definition"].get("profiles") == body["profiles"]:  # `fixed` restores them
        body["definition"]["profiles"] = None
    origin = body["origin"]
    del origin["at"]
    sizes = model.sizes
    segments = [
        {
            "id": number,
            "label": model.label_of(number),
            "description": segment.description or "",
            "size": sizes.get(number, 0),
            "parent_id": segment.parent_id,
            "created_at": segment.created_at,
        }
        for number, segment in sorted(model.segments.items())
    ]
    return {
        _FORMAT_KEY: FORMAT,
        "fitted_at": model.origin.at.isoformat(timespec="milliseconds"),
        "source": origin.pop("source"),
        "rows": origin.pop("rows"),
        "options": origin.pop("options"),
        "segments": segments,
        "model": body,
    }


def _bare(model: Model) -> Model:
    """Without what belongs to one job: its memory, and the labels of its retired clusters."""
    options = {
        name: value for name, value in model.options.items() if name in MethodOptions.names()
    }
    labels = {
        number: model.labels[number] for number in sorted(model.labels.keys() & model.segments)
    }
    return replace(model, options=options, labels=labels)


def _model(document: dict[str, Any]) -> Model:
    body = document["model"]
    columns = [field["column"]["name"] for field in body["plan"]["fields"]]
    origin = {name: document[name] for name in ("source", "rows", "options")}
    body["origin"] |= origin | {"at": document["fitted_at"]}
    body["segments"] = {str(each["id"]): _segment(each) for each in document["segments"]}
    model = typed(Model, body, lambda _, array: array and text.read(array, columns))
    _check_is_known(model)
    _check_fits_together(model)
    segments = {
        number: replace(each, label=None) if each.label == model.generated_label(number) else each
        for number, each in model.segments.items()
    }
    return replace(model, segments=segments).fixed()


def _segment(listed: dict[str, Any]) -> dict[str, Any]:
    """An empty label stands for the generated one."""
    for name in _EDITABLE:
        value = listed.get(name)
        if not isinstance(value, str | None) or _UNSTORABLE.search(value or ""):
            raise UsageError(
                f"gives segment {listed['id']} a {name} that is not plain text. "
                "Write it in double quotes, without NUL characters."
            )
    edited = {name: listed.get(name) or None for name in _EDITABLE}
    return {"created_at": listed["created_at"], "parent_id": listed["parent_id"], **edited}


def _check_is_known(model: Model) -> None:
    """Refuse the options and notes of a newer release now, and not in the middle of a run."""
    options = model.origin.options
    if unknown := sorted((options.keys() | model.options.keys()) - FILE_OPTIONS):
        raise _from_newer_release(f"it has the unknown option {unknown[0]!r}")
    try:
        Options(**options)
        notes_type = algorithm_class(model.parameters.algorithm).notes_type
    except UsageError as error:
        raise _from_newer_release(str(error).partition(". ")[0]) from None
    typed(notes_type, model.definition.notes)


def _check_fits_together(model: Model) -> None:
    """The kernels check no index, and anyone can compute a checksum."""
    divisions = (each.division.definition for each in model.revisions if each.division)
    fits = model.segments.keys() == set(model.ids.tolist()) and _are_whole(model.profiles)
    for definition in (model.fixed().definition, *divisions):
        weights, bias = definition.table
        padded = ScoreTable.padded(weights[:0, : len(definition.ids)], bias[: len(definition.ids)])
        fits &= weights.shape[1:] == bias.shape == padded.bias.shape
        fits &= definition.profiles is not None and _are_whole(definition.profiles)
    if not fits:
        raise ValueError


def _are_whole(profiles: Profiles) -> bool:
    counts = profiles.counts
    by_slot = len(counts.ids) == len(counts.sizes) == len(counts.widths)
    by_pair = counts.widths.sum() == len(counts.items) == len(counts.counts)
    by_slot &= len(counts.weighted.sizes) == len(counts.ids)
    by_pair &= len(counts.weighted.counts) == len(counts.items)
    are_known = (counts.items >= 0) & (counts.items < len(profiles.vocabulary))
    return bool(by_slot and by_pair and are_known.all())


def _parsed(content: bytes) -> dict[str, Any]:
    if len(content) > MAX_BYTES:
        raise UsageError(f"is over the limit of {MAX_BYTES / 1e6:.0f} MB. Check that it is one.")
    try:
        document = text.parsed(content)
    except UnicodeError:
        raise UsageError("is not UTF-8 text. If it is a model file, save it as that.") from None
    except json.JSONDecodeError as error:
        raise UsageError(_why_not_json(content, error)) from None
    except (RecursionError, ValueError):
        document = None
    number = document.get(_FORMAT_KEY) if isinstance(document, dict) else None
    if not isinstance(number, int):
        raise UsageError("is not one of streamclust's. Write one with save or fit.")
    if number > FORMAT:
        raise _from_newer_release(f"format {number}; this release knows up to {FORMAT}")
    return dict(document)


def _why_not_json(content: bytes, error: json.JSONDecodeError) -> str:
    if _CONFLICT_MARKER.search(content):
        return "has the marks of a merge conflict. Take one side whole, and edit its labels."
    if not error.doc.strip():
        return f"is empty. {_RESTORE}"
    if _FORMAT_KEY not in error.doc and not error.doc.lstrip().startswith("{"):
        return "is not JSON, and so not one of streamclust's. Write one with save or fit."
    if error.doc.count("{") > error.doc.count("}") and "\n" not in error.doc[error.pos :].rstrip():
        return f"is cut off at line {error.lineno:,}. {_RESTORE}"
    return (
        f"is not valid JSON at line {error.lineno:,}, column {error.colno}: {error.msg}. "
        'Correct that. In a label, write a quote as \\" and a backslash as \\\\.'
    )


def _from_newer_release(sign: str) -> UsageError:
    return UsageError(f"was written by a newer release ({sign}). Upgrade streamclust.")


def _checksum(document: dict[str, Any]) -> str:
    segments = [
        {name: value for name, value in each.items() if name not in _EDITABLE}
        for each in document["segments"]
    ]
    canonical = json.dumps(document | {"segments": segments}, sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()
