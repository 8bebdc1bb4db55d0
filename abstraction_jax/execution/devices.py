"""The devices that JAX runs on, and how each worker is confined to one of them."""

import importlib.util
import os
import platform
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import jax
from jax._src.hardware_utils import num_available_tpu_chips_and_device_id

from abstraction_jax.errors import UserError
from abstraction_jax.models.layers import PRECISION

_GPU_MEMORY_FRACTION = 0.75  # What JAX takes by default.
_MEMORY_VARIABLES = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")


class Devices(NamedTuple):
    platform: str
    number: int  # For TPUs it counts chips, since one process must own all of a chip's devices.
    memory: int | None  # The bytes of each accelerator.


def opened() -> Devices:
    """Opens JAX's backend, so the parent of workers must call this in another process."""
    try:
        found = jax.local_devices()
    # JAX fails an assertion when it has skipped every platform that was asked for.
    except (RuntimeError, AssertionError) as error:
        cause = str(error) or "there is none of the kind that JAX_PLATFORMS names."
        raise UserError(f"JAX found no device to run on: {cause}") from error
    statistics = found[0].memory_stats() or {}
    return Devices(found[0].platform, len(found), statistics.get("bytes_limit"))


def without_plugins() -> Devices | None:
    """Returns the CPU if JAX could find nothing else, which saves starting a process to ask."""
    named = ("PJRT_NAMES_AND_LIBRARY_PATHS", "TPU_LIBRARY_PATH")
    if (
        metadata.entry_points(group="jax_plugins")
        or any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
        or any(name in os.environ for name in named)
        or "device_count" in os.environ.get("XLA_FLAGS", "")
        or jax.config.values["jax_platforms"] not in (None, "", "cpu")
    ):
        return None
    return Devices("cpu", max(jax.config.values["jax_num_cpu_devices"], 1), None)


def tpu_chips() -> list[str]:
    """Returns the chips of this host that may be used, without opening them."""
    if visible := os.environ.get("TPU_VISIBLE_CHIPS"):
        return visible.split(",")
    return list(map(str, range(num_available_tpu_chips_and_device_id()[0])))


def confinement(devices: Devices, slot: int, on_each_gpu: int = 1) -> dict[str, str]:
    """Returns the variables that confine a worker to a thread, or to its part of an accelerator."""
    if devices.platform == "cpu":
        # A second thread does not speed up steps this small, and could change their rounding.
        return {"PJRT_NPROC": "1"}
    if devices.platform == "tpu":
        # Bounds of one also keep the worker from waiting for the other hosts of a TPU slice.
        bounds = dict.fromkeys(("TPU_CHIPS_PER_PROCESS_BOUNDS", "TPU_PROCESS_BOUNDS"), "1,1,1")
        return {"TPU_VISIBLE_CHIPS": tpu_chips()[slot], "CLOUD_TPU_TASK_ID": "0", **bounds}
    variables = {}
    if on_each_gpu > 1:
        variables[_MEMORY_VARIABLES[0]] = str(_GPU_MEMORY_FRACTION / on_each_gpu)
    if devices.number > 1:
        visible, gpu = os.environ.get("CUDA_VISIBLE_DEVICES"), slot % devices.number
        variables["CUDA_VISIBLE_DEVICES"] = visible.split(",")[gpu] if visible else str(gpu)
    return variables


def can_be_shared(devices: Devices) -> bool:
    """Workers share a GPU only if the user has not set how much of its memory each one takes."""
    return devices.platform == "gpu" and not any(map(os.environ.get, _MEMORY_VARIABLES))


def environment() -> dict[str, str]:
    """Returns the device, precision and versions that results are recorded with."""
    (device,) = jax.numpy.zeros(()).devices()
    hardware = _processor() if device.platform == "cpu" else device.device_kind
    packages = ("abstraction_jax", "jax", "flax", "optax", "numpy")
    versions = [f"python {platform.python_version()}"]
    for name in packages:
        versions += [f"{name} {found.version}" for found in metadata.distributions(name=name)][:1]
    return {
        "device": f"{device.platform}:{device.id}",
        "hardware": hardware,
        "precision": PRECISION,
        "versions": ", ".join(versions),
    }


def _processor() -> str:
    description = Path("/proc/cpuinfo")
    lines = description.read_text().splitlines() if description.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()
