"""Compile the kernels with NVRTC, which needs no GPU, and keep the result on disk."""

import contextlib
import hashlib
import importlib
import logging
import uuid
from importlib import resources
from typing import Any

import attrs

from qgt.errors import ConfigError, DeviceError

_FILES = ("numbers.cuh", "coefficients.cuh", "states.cuh")
_CHECKSUM_BYTES = 32
_PRELUDE = "#define SHARED_MEMORY(name) extern __shared__ __align__(16) long long name[]\n"


@attrs.frozen(kw_only=True)
class Variant:
    """What a compilation depends on. Circuits are data, so eight variants serve all of them.

    Attributes:
        double: Whether it computes in float64.
        real: Whether all amplitudes are real.
        wide: Whether states lie in global memory, and not in a block's shared memory.
    """

    double: bool
    real: bool
    wide: bool

    @property
    def number_bytes(self) -> int:
        """The size of an amplitude or a coefficient."""
        return (8 if self.double else 4) * (1 if self.real else 2)

    @property
    def most_fused(self) -> int:
        """The most gates whose amplitudes fit a thread's registers."""
        return 4 if self.number_bytes <= 8 else 3

    @property
    def source(self) -> str:
        """The kernels' source. The compiler must define `SHARED_MEMORY` before it."""
        macros = {"DOUBLE": self.double, "REAL": self.real, "WIDE": self.wide}
        lines = [f"#define {k} {v:d}" for k, v in {**macros, "FUSE": self.most_fused}.items()]
        folder = resources.files("qgt_backends.native.cuda")
        return "\n".join([*lines, *((folder / name).read_text("utf-8") for name in _FILES)])


def from_extra(module: str) -> Any:
    """Import a module that the `cuda` extra installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"The engine 'cuda' needs a package that does not import ({error}). "
            "Run: pip install cuda-bindings nvidia-cuda-nvrtc platformdirs"
        ) from error


def checked(result: tuple[Any, ...]) -> Any:
    """Return the value, if any, that follows the status in a CUDA function's result."""
    status, *values = result
    if int(status):
        raise DeviceError(
            f"CUDA reported {status.name}. Set backend.engine=torch to do without it."
        )
    return values[0] if values else None


def cubin(variant: Variant, architecture: int) -> bytes:
    """Return the machine code for a compute capability, such as 90 for 9.0."""
    nvrtc = from_extra("cuda.bindings.nvrtc")
    try:
        version = nvrtc.nvrtcVersion()[1:]
    except RuntimeError as error:
        raise ConfigError(
            f"The engine 'cuda' found no compiler ({error}). Run: pip install nvidia-cuda-nvrtc"
        ) from error
    source = _PRELUDE + variant.source
    key = hashlib.sha256(repr((source, architecture, version)).encode()).hexdigest()
    path = from_extra("platformdirs").user_cache_path("qgt") / "cuda" / f"{key}.kernel"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        checksum, kept = stored[:_CHECKSUM_BYTES], bytes(stored[_CHECKSUM_BYTES:])
        if checksum == hashlib.sha256(kept).digest():  # The driver would trust a damaged image.
            return kept
    logging.getLogger("qgt").warning(
        "Compiling the GPU kernel for this kind of circuit and precision. "
        "It takes some seconds, once; later runs load it from disk."
    )
    image = _compile(nvrtc, source, architecture)
    with contextlib.suppress(OSError):  # Without a cache, each process compiles again.
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{uuid.uuid4().hex}")
        partial.write_bytes(hashlib.sha256(image).digest() + image)
        partial.replace(path)
    return image


def _compile(nvrtc: Any, source: str, architecture: int) -> bytes:
    program = checked(nvrtc.nvrtcCreateProgram(source.encode(), b"qgt.cu", 0, [], []))
    try:
        options = [f"--gpu-architecture=sm_{architecture}".encode(), b"--std=c++17"]
        if int(nvrtc.nvrtcCompileProgram(program, len(options), options)[0]):
            log = bytearray(checked(nvrtc.nvrtcGetProgramLogSize(program)))
            checked(nvrtc.nvrtcGetProgramLog(program, log))
            raise DeviceError(
                f"NVRTC could not compile for compute capability {architecture / 10}. Install a "
                "release of it that knows this GPU, or set backend.engine=torch. It said: "
                + log.rstrip(b"\0").decode(errors="replace")
            )
        image = bytearray(checked(nvrtc.nvrtcGetCUBINSize(program)))
        checked(nvrtc.nvrtcGetCUBIN(program, image))
        return bytes(image)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
