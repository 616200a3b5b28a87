"""From the header of an older format to the newest. Each step rewrites JSON, and names no class."""

from typing import Any

import numpy as np

_STAY_JAX = "jaxdr.State", "lda.State", "datasets.Dataset"
"""These records hold JAX arrays whatever came in."""


def migrated(node: object, version: int, arrays: dict[str, np.ndarray]) -> object:
    """`node` as the newest format has it. Arrays that it gains are added to `arrays`."""
    if version < 2:
        node = _to_version_2(node, arrays)
    if version < 3:
        node = _to_version_3(node, None)
    return _to_version_4(node, arrays) if version < 4 else node


def _to_version_4(node: object, arrays: dict[str, np.ndarray]) -> Any:
    """A PCA stream gained rows for its strongest directions, and k-means split a run's memory.

    An encoding's decimal marks and `strptime` formats became conventions. A k-means stream gained
    its counts, and a flag for skipped rows.
    """
    if isinstance(node, list):
        return [_to_version_4(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if _is_record(node) and node["record"] == "pca.Stream":
        moments, k = node["fields"]["_moments"]["fields"], node["fields"]["_n_components"]
        products = arrays[moments["products"].get("array") or moments["products"]["numpy"]]
        arrays[added := f"a{len(arrays)}"] = np.zeros_like(products[..., : k + 4, :])
        is_numpy = moments["products"].get("as_numpy", "numpy" in moments["products"])
        moments["strong"] = {"array": added, "as_numpy": is_numpy}
    if _is_record(node) and node["record"] == "kmeans.Run":
        fields, memory = node["fields"], node["fields"].pop("memory")
        fields["key"], fields["bounds"] = (None, memory) if _is_record(memory) else (memory, None)
        if _is_record(memory):  # they held for the run's centres, so no size is needed to move them
            memory["fields"] |= {
                "centers": fields["centers"],
                "sizes": memory["fields"]["peak_sizes"],
            }
    if _is_record(node) and node["record"] == "kmeans.Stream":
        node["fields"]["counts"] = node["fields"]["_sizes"]
        node["fields"]["_missed"] = _zeros_like(node["fields"]["_sizes"], arrays)
        _add_stream_flags(node["fields"]["status"]["fields"], node["fields"]["n_iter"], arrays)
    if _is_record(node) and node["record"] == "encode.Encoding":
        node["fields"]["_gap_shares"] = None
    if _is_record(node) and node["record"] == "encode.Numbers":
        node["fields"]["convention"] = _convention(node["fields"].pop("form") or "")
    return {key: _to_version_4(item, arrays) for key, item in node.items()}


def _add_stream_flags(
    status: dict[str, Any], n_iter: dict[str, Any], arrays: dict[str, np.ndarray]
) -> None:
    """An update must add no flag, or the stream could not be the carry of a scan."""
    message = "Rows that hold NaN or infinity were left out of the stream. Check the batches."
    status["flags"]["dict"]["skipped_rows"] = _zeros_like(n_iter, arrays, bool)
    status["_troubles"]["tuple"].append({"trouble": ["skipped_rows", message, False]})


def _zeros_like(
    node: dict[str, Any], arrays: dict[str, np.ndarray], dtype: type | None = None
) -> dict[str, Any]:
    """The node of a new array."""
    like = arrays[node.get("array") or node["numpy"]]
    arrays[added := f"a{len(arrays)}"] = np.zeros_like(like, dtype)
    return {"array": added, "as_numpy": node.get("as_numpy", "numpy" in node)}


def _convention(form: str) -> dict[str, object]:
    return _record(
        "encode.Convention",
        decimal=form if form in (".", ",") else None,
        order={"%d": "dmy", "%m": "mdy"}.get(form[:2]),
        last_year=2068 if "%y" in form else None,
    )


def _to_version_2(node: object, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(node, list):
        return [_to_version_2(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _to_version_2(item, arrays) for key, item in node.items()}
    return _from_version_1(node["record"], node["fields"], arrays) if _is_record(node) else node


def _to_version_3(node: object, as_numpy: bool | None) -> object:
    """Older files do not say what their models were fitted on. NumPy arrays suit every caller."""
    if isinstance(node, list):
        return [_to_version_3(item, as_numpy) for item in node]
    if not isinstance(node, dict) or isinstance(node.get("function"), str):
        return node
    if as_numpy is None and _is_record(node):
        name, is_model = node["record"], "status" in node["fields"]
        as_numpy = is_model if name.startswith("user.") else name not in _STAY_JAX
    if _is_record(node) and node["record"] in ("jaxdr.State", "lda.State"):
        node = _record(node["record"], **_with_opt_state(**node["fields"]))
    if as_numpy and isinstance(node.get("array"), str):
        return node | {"as_numpy": True}
    return {key: _to_version_3(item, as_numpy) for key, item in node.items()}


def _with_opt_state(_memory: object = None, **fields: object) -> dict[str, object]:
    """A state's memory became `opt_state`, in which a descent notes whether it has settled."""
    if isinstance(_memory, dict) and (progress := _memory.get("fields", {}).get("progress")):
        progress["fields"]["has_settled"] = fields["converged"]
    return fields | {"opt_state": _memory}


def _is_record(node: dict[str, Any]) -> bool:
    return isinstance(node.get("record"), str) and isinstance(node.get("fields"), dict)


def _from_version_1(name: str, fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    """Each method had a state of its own, and t-SNE's and Sammon's losses were fixed."""
    match name:
        case "tsne.TSNE":
            fields["_kernel"] = _record("tsne.MapKernel", kernel=None, dof=None, scale=None)
        case "sammon.Sammon":
            fields["_weight"] = None
        case "corpus.Corpus":
            flags = {"lowercase": fields.pop("_lowercase"), "language": None, "is_version_1": True}
            fields["_spelling"] = _record("corpus.Spelling", **flags)
        case "kmeans.State":
            fields["_memory"] = fields.pop("_runs")
        case "tsne.State" | "autoencoder.State":
            fields["_memory"] = _descent(fields["_memory"], None)
        case "sammon.State":
            old = {
                "first_value": "_first_objective",
                "value": "_objective",
                "n_stalled": "_n_stalled",
            }
            progress = _record(
                "jaxdr.Progress", steepest=None, **{k: fields.pop(old[k]) for k in old}
            )
            fields["_memory"] = _descent(fields["_memory"], progress)
        case "lda.State":
            history, n_iter = (arrays[fields[each]["array"]] for each in ("history", "n_iter"))
            latest = (n_iter[..., None] - np.array([2, 1])).clip(0, history.shape[-1] - 1)
            arrays[added := f"a{len(arrays)}"] = np.take_along_axis(history, latest, -1)
            fields["_memory"] = {"tuple": [fields.pop("_phi"), {"array": added}]}
    is_shared_state = name.endswith(".State") and name != "lda.State"
    return _record("jaxdr.State" if is_shared_state else name, **fields)


def _descent(leaves: object, progress: object) -> dict[str, object]:
    return _record("jaxdr.Descent", leaves=leaves, progress=progress, names=None)


def _record(name: str, /, **fields: object) -> dict[str, object]:
    return {"record": name, "fields": fields}
