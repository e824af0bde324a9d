"""Tensors that speak only DLPack, and can claim to be of any type, on any device."""

import ctypes as c

CPU, CUDA, CUDA_HOST, METAL = 1, 2, 3, 8
INT, FLOAT, BFLOAT = 0, 2, 4


def struct(**fields):
    return type("Struct", (c.Structure,), {"_fields_": list(fields.items())})


Deleter = c.CFUNCTYPE(None, c.c_void_p)
View = struct(
    data=c.c_void_p,
    device=c.c_int32 * 2,
    ndim=c.c_int32,
    code=c.c_uint8,
    bits=c.c_uint8,
    lanes=c.c_uint16,
    shape=c.POINTER(c.c_int64),
    strides=c.POINTER(c.c_int64),
    byte_offset=c.c_uint64,
)
Unversioned = struct(view=View, context=c.c_void_p, deleter=Deleter)
Versioned = struct(
    version=c.c_uint32 * 2, context=c.c_void_p, deleter=Deleter, flags=c.c_uint64, view=View
)
new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
    ("PyCapsule_New", c.pythonapi)
)


class Producer:
    """Lends a numpy array's memory from 64 bytes before it, and counts the loans that are out."""

    lenders = []  # noqa: RUF012  In DLPack, a loan keeps its memory alive.

    def __init__(self, array, code=FLOAT, device=(CPU, 0), packed=False, address=None):
        self.address = address or array.ctypes.data
        self.array, self.device, self.loans, self.streams = array, device, 0, []
        axes = c.c_int64 * array.ndim
        strides = None if packed else axes(*(stride // array.itemsize for stride in array.strides))
        self.view = View(
            self.address - 64,
            device,
            array.ndim,
            code,
            8 * array.itemsize,
            1,
            axes(*array.shape),
            strides,
            64,
        )
        self.deleter = Deleter(self.take_back)
        self.versioned = Versioned((1, 0), None, self.deleter, 0, self.view)
        self.unversioned = Unversioned(self.view, None, self.deleter)

    def take_back(self, _):
        self.loans -= 1

    def lend(self, managed, stream):
        self.lenders.append(self)
        self.loans += 1
        self.streams.append(stream)
        return c.addressof(managed)

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None, max_version=None):
        return new_capsule(self.lend(self.versioned, stream), b"dltensor_versioned", None)


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return new_capsule(self.lend(self.unversioned, stream), b"dltensor", None)


Export = c.CFUNCTYPE(c.c_int, c.py_object, c.POINTER(c.c_void_p))
CurrentStream = c.CFUNCTYPE(c.c_int, c.c_int32, c.c_int32, c.POINTER(c.c_void_p))
Table = struct(
    version=c.c_uint32 * 2,
    older=c.c_void_p,
    allocate=c.c_void_p,
    export=Export,
    adopt=c.c_void_p,
    view=c.c_void_p,
    current_stream=CurrentStream,
)


@Export
def export(producer, managed):
    managed[0] = producer.lend(producer.versioned, "no synchronisation")
    return 0


@CurrentStream
def current_stream(kind, number, stream):
    ExchangeProducer.asked.append((kind, number))
    stream[0] = ExchangeProducer.stream
    return 0


class ExchangeProducer(Producer):
    """Has DLPack's table of C functions, as torch does."""

    stream = c.c_void_p()
    asked = []  # noqa: RUF012
    table = Table((1, 3), export=export, current_stream=current_stream)
    name = b"dlpack_exchange_api"  # The capsule only points to it.
    __dlpack_c_exchange_api__ = new_capsule(c.addressof(table), name, None)
