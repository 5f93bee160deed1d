"""A CPU that passes for an accelerator, so that the code for one runs. It proves no speed."""

import contextlib
import ctypes
import traceback
from unittest import mock

import jax

ARRAY = type(jax.device_put(0))
BUFFER_SLOT = 20  # of tp_as_buffer among a type's pointers, in CPython


@contextlib.contextmanager
def accelerator(backend, fewest=0):
    """Gives a list of the arrays that come to the host: their shapes, and pinntk's stack.

    The device takes the algebra on `fewest` entries or more, and with none, every program too.

    NumPy reads a CPU's arrays as buffers, which JAX's transfer guard does not see. Without that
    protocol it has to ask for them, as it does on a GPU.
    """
    from pinntk.linalg.device import on_device_from
    from pinntk.util.programs.choice import compiling_all

    fetched, fetch = [], ARRAY.__array__

    def counted(array, *arguments, **options):
        names = [f.name for f in traceback.extract_stack() if "/pinntk/" in f.filename]
        fetched.append((array.shape, names))
        return fetch(array, *arguments, **options)

    slot = ctypes.c_void_p.from_address(id(ARRAY) + BUFFER_SLOT * ctypes.sizeof(ctypes.c_void_p))
    buffer, slot.value = slot.value, None
    try:
        with (
            mock.patch.object(jax, "default_backend", lambda: backend),
            mock.patch.object(ARRAY, "__array__", counted),
            on_device_from(fewest),
            contextlib.nullcontext() if fewest else compiling_all(),
        ):
            yield fetched
    finally:
        slot.value = buffer
