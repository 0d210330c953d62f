"""Selection of the fastest export plan that passes the parity check. The result is cached."""

from typing import Any, NamedTuple

from mmtline.deploy.backends import runtimes
from mmtline.deploy.backends.base import get_default_input_size
from mmtline.deploy.parity import measure_parity
from mmtline.deploy.strategies import CheckpointExports, ExportPlan
from mmtline.structures.model_metadata import ModelMetadata
from mmtline.utils.errors import MmtlineError


class Selection(NamedTuple):
    """All that is needed to run a checkpoint's export without PyTorch.

    Attributes:
        metadata: The checkpoint's metadata.
        export_spec: See `Backend`.
        plan: The selected plan, or None if the model needs PyTorch.
        rejections: Why each faster plan was rejected.
    """

    metadata: ModelMetadata
    export_spec: dict[str, Any]
    plan: ExportPlan | None
    rejections: list[str]


def read_selection(exports: CheckpointExports) -> Selection | None:
    """Return the cached selection, or None if there is no valid one."""
    content = exports.entry.read_manifest()
    if content is None:
        return None
    plan = ExportPlan(*content["plan"]) if content["plan"] else None
    return Selection(ModelMetadata.from_dict(content["metadata"]), content["export_spec"], plan, content["rejections"])


def select_plan(exports: CheckpointExports) -> Selection:
    """Return the cached selection, or else export the checkpoint, check each plan in turn and cache the result."""
    selection = read_selection(exports)
    if selection is not None:
        return selection
    with exports.entry.lock():
        return read_selection(exports) or _create_selection(exports)  # another process may have finished meanwhile


def _create_selection(exports: CheckpointExports) -> Selection:
    reference = exports.reference
    from mmtline.deploy.onnx_export import list_source_files

    exports.entry.clear()
    metadata = reference.metadata
    export_spec = dict(reference.export_spec)
    plans = _list_plans(exports, metadata, export_spec["divisor"]) if export_spec["exports"] else []
    shape_wh = get_default_input_size(metadata, export_spec["divisor"])
    samples = reference.create_reference_samples(shape_wh) if plans else []
    selected_plan = None
    rejections = []
    has_errors = False
    for plan in plans:
        try:
            exports.create_model(plan, shape_wh)
            parity = measure_parity(exports.open_model(plan, shape_wh), samples, metadata.task)
        except MmtlineError:
            raise
        except Exception as error:  # the exporter and each runtime have their own exception types
            rejections.append(f"{plan} cannot run the {plan.strategy} export: {error}")
            has_errors = True
            continue
        if parity.passes:
            selected_plan = plan
            break
        rejections.append(f"{plan} differs from PyTorch on the {plan.strategy} export: {parity}")

    # An error may be transient, such as a lack of memory, so it does not rule out ONNX for later runs.
    if selected_plan is not None or not has_errors:
        dependencies = list_source_files(reference.wrapper)
        if selected_plan is not None and selected_plan.strategy != "traced":
            dependencies.append(exports.get_dynamic_path(selected_plan.int8).relative_to(exports.entry.directory))
        content = dict(metadata=metadata.to_dict(), export_spec=export_spec, plan=selected_plan, rejections=rejections)
        exports.entry.write_manifest(content, dependencies)
    return Selection(metadata, export_spec, selected_plan, rejections)


def _list_plans(exports: CheckpointExports, metadata: ModelMetadata, divisor: int) -> list[ExportPlan]:
    """Return the plans that the requested runtime allows, fastest first."""
    requires_int8 = exports.runtime == runtimes.INT8_RUNTIME and metadata.task == "detector"
    if requires_int8 and not metadata.int8_ranges:
        raise MmtlineError(
            f"{exports.path} has no int8_ranges, because int8 calibration did not run or did not pass at the end of "
            "its training. Choose another runtime."
        )
    prefers_int8 = runtimes.INT8_RUNTIME in exports.allowed_runtimes and runtimes.is_int8_faster()
    # A model without padding has one input size, or depends on it, as SSD does.
    supports_dynamic_size = divisor > 1
    variants = runtimes.list_variants(exports.allowed_runtimes)

    def create_plan(variant: runtimes.Variant, int8: bool, dynamic_size: bool) -> ExportPlan:
        return ExportPlan("resized" if dynamic_size else "traced", int8, *variant)

    plans = []
    if metadata.int8_ranges and (requires_int8 or prefers_int8):
        plans += [create_plan(each, True, supports_dynamic_size) for each in variants if each.package == "openvino"]
    if not requires_int8:
        for dynamic_size in (True, False) if supports_dynamic_size else (False,):
            plans += [create_plan(variant, False, dynamic_size) for variant in variants]
    return plans
