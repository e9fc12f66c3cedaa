import io

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from qfraud.core.errors import InputError
from qfraud.core.failures import UnreadableError
from qfraud.federation import wire
from qfraud.federation.link import DEFAULT_PORT, Address


def record_of(data: bytes) -> ArrayRecord:
    return ArrayRecord({"values": Array("float64", (1,), "numpy.ndarray", data)})


@given(arrays(np.float64, array_shapes(min_side=0)), st.booleans())
def test_an_array_crosses_the_wire_bit_for_bit(array, transposed):
    array = array.T if transposed else array
    back = wire.unpack_array(wire.pack_array(array))
    assert (back.shape, back.tobytes()) == (array.shape, array.tobytes())


@given(st.integers(0, 150), st.binary(max_size=8), st.integers(0, 8))
def test_a_damaged_array_is_read_or_refused_and_never_crashes(place, inserted, removed):
    data = wire.pack_array(np.arange(3.0))["values"].data
    damaged = data[:place] + inserted + data[place + removed :]
    try:
        assert wire.unpack_array(record_of(damaged)).nbytes <= len(damaged)
    except UnreadableError:
        assert damaged != data


@pytest.mark.parametrize("dtype, shape", [("<f8", (10**12,)), ("|O", (1,)), ("<i8", (1,))])
def test_a_header_is_not_taken_at_its_word(dtype, shape):
    file = io.BytesIO()
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(UnreadableError):
        wire.unpack_array(record_of(file.getvalue() + bytes(8)))


@given(st.ip_addresses().map(str) | st.just("hub.example"), st.integers(0, 65_535))
def test_an_address_reads_back(host, port):
    assert Address.parse(str(Address(host, port))) == (host, port)


def test_the_port_may_be_left_out():
    assert Address.parse("hub") == ("hub", DEFAULT_PORT)


@pytest.mark.parametrize("text", ["", ":1", "a:b", "a:70000", "https://a:1", "a/b", "u@a", "a..b"])
def test_a_bad_address_is_named(text):
    with pytest.raises(InputError, match="HOST:PORT"):
        Address.parse(text)
