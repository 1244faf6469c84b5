import io
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.lib import format as npy
from numpy.testing import assert_allclose, assert_array_equal

from manifoldkit.cli.files.channels import read_channels
from manifoldkit.cli.files.matrices import read_matrices
from manifoldkit.cli.files.reading import DataFile

h5py = pytest.importorskip("h5py")


def hermitian(*batch, n=3, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *batch, n, n))
    factor = real + 1j * imaginary
    return factor @ factor.conj().mT


def cells(*arrays):
    row = np.empty(len(arrays), dtype=object)
    for k, array in enumerate(arrays):
        row[k] = array
    return row


def put_v73(group, name, value):
    """Store a value as MATLAB does: axes reversed, complex numbers as pairs."""
    kind = "double"
    if isinstance(value, dict):
        node, kind = group.create_group(name), "struct"
        for field, inner in value.items():
            put_v73(node, field, inner)
    elif scipy.sparse.issparse(value):
        node, value = group.create_group(name), value.tocsc()
        node.attrs["MATLAB_sparse"] = value.shape[0]
        put_v73(node, "data", value.data)
        node["ir"], node["jc"] = value.indices.astype("u8"), value.indptr.astype("u8")
    elif value.dtype == object:
        store, kind = group.file.require_group("#refs#"), "cell"
        references = [[put_v73(store, str(len(store)), cell).ref] for cell in value]
        node = group.create_dataset(name, data=references, dtype=h5py.ref_dtype)
    else:
        pairs = np.rec.fromarrays([value.T.real, value.T.imag], names="real,imag")
        node = group.create_dataset(name, data=pairs)
    node.attrs["MATLAB_class"] = np.bytes_(kind)
    return node


def save_v73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put_v73(file, name, value)
    with open(path, "r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.fixture(params=[scipy.io.savemat, save_v73], ids=["v7", "v7.3"])
def mat(request, tmp_path):
    def save(**variables):
        request.param(tmp_path / "m.mat", variables)
        return [tmp_path / "m.mat"]

    return save


def load(path, name=None):
    file = DataFile.open(path)
    array = file.load(file.choose(name, ["A"], "--a-name"))
    return array.toarray() if scipy.sparse.issparse(array) else array


@pytest.mark.parametrize("batch", [(), (1,), (3,), (5,), (2, 2), (3, 3)])
def test_the_batch_axes_are_found_at_either_end(mat, tmp_path, batch):
    A, B = hermitian(*batch), hermitian(*batch, seed=1)
    last = np.moveaxis(A, (-2, -1), (0, 1))
    assert_array_equal(read_matrices(mat(a=last, b=B)), [A, B])
    np.savez(tmp_path / "m.npz", A=last, B=B, note="unused")
    assert_array_equal(read_matrices([tmp_path / "m.npz"]), [A, B])


def test_axes_that_the_data_cannot_settle_need_the_option(mat):
    both_ways = np.ones((3, 3, 3)) + np.eye(3)[:, :, None] * np.eye(3)
    neither_way = np.arange(27.0).reshape(3, 3, 3)
    for A in (both_ways, neither_way):
        with pytest.raises(ValueError, match="--batch-axis"):
            read_matrices(mat(A=A, B=A))
        read, _ = read_matrices(mat(A=A, B=A), batch_axis="last")
        assert_array_equal(read[1], A[:, :, 1])


def test_one_bad_problem_does_not_hide_the_batch_axis(mat):
    A = hermitian(3)
    A[0, 0, 1] = 7
    read, _ = read_matrices(mat(A=A.transpose(1, 2, 0), B=hermitian()))
    assert_array_equal(read, A)


def test_struct_fields_sparse_matrices_and_cells(mat):
    A, B = hermitian(), hermitian(2, seed=1)
    paths = mat(link={"inner": {"a": scipy.sparse.csc_array(A)}, "B": cells(*B)})
    read = read_matrices(paths)
    assert_array_equal(read[0].toarray(), A)
    assert_array_equal(read[1], B)


def test_a_struct_array_is_a_batch(tmp_path):
    A, B = hermitian(4), hermitian(4, seed=1)
    links = np.rec.fromarrays([cells(*A), cells(*B)], names="A,B")
    scipy.io.savemat(tmp_path / "m.mat", {"links": links})
    assert_array_equal(read_matrices([tmp_path / "m.mat"]), [A, B])


def test_names_are_chosen_by_option_and_never_guessed(mat):
    A, B = hermitian(2)
    paths = mat(old={"A": B}, new={"A": A}, noise=B)
    with pytest.raises(ValueError, match=r"A could be \w+\.A or \w+\.A"):
        read_matrices(paths)
    with pytest.raises(ValueError, match=r"no array called B.*noise \(3×3\).*--b-name"):
        read_matrices(paths, a_name="new.A")
    assert_array_equal(read_matrices(paths, "new.A", "NOISE"), [A, B])


def test_two_files_of_different_formats(tmp_path):
    A, B = hermitian(2)
    scipy.io.mmwrite(tmp_path / "a.mtx", A)
    scipy.sparse.save_npz(tmp_path / "b.npz", scipy.sparse.csr_array(B))
    read = read_matrices([tmp_path / "a.mtx", tmp_path / "b.npz"])
    assert_allclose([read[0], read[1].toarray()], [A, B], atol=1e-14)
    with pytest.raises(ValueError, match="holds one array"):
        read_matrices([tmp_path / "a.mtx"])


def test_swapped_files_and_differing_shapes_are_named(tmp_path):
    np.savez(tmp_path / "a.npz", A=hermitian(2))
    np.savez(tmp_path / "b.npz", B=hermitian(5))
    with pytest.raises(ValueError, match="swap them"):
        read_matrices([tmp_path / "b.npz", tmp_path / "a.npz"])
    with pytest.raises(ValueError, match="A is 2×3×3 and B is 5×3×3"):
        read_matrices([tmp_path / "a.npz", tmp_path / "b.npz"])


def test_channels_in_every_layout(mat, tmp_path):
    channels = np.random.default_rng(0).normal(size=(5, 2, 3, 4)) + 1j
    paths = mat(H=channels.transpose(2, 3, 1, 0))
    with pytest.raises(ValueError, match="--axes receive,transmit,users,batch"):
        read_channels(paths)
    assert_array_equal(read_channels(paths, users=2), channels)
    axes = "receive,transmit,users,batch"
    assert_array_equal(read_channels(paths, axes=axes), channels)
    by_user = mat(H=cells(*channels.transpose(1, 2, 3, 0)))
    assert_array_equal(read_channels(by_user), channels)
    np.save(tmp_path / "all.npy", channels)
    assert_array_equal(read_channels([tmp_path / "all.npy"]), channels)


def test_a_user_with_fewer_antennas_gets_rows_of_zeros(tmp_path):
    paths = [tmp_path / "one.csv", tmp_path / "two.csv", tmp_path / "three.csv"]
    for path, text in zip(paths, ["1,2\n3,4", "5,6", "7,8,9"], strict=True):
        path.write_text(text)
    assert_array_equal(read_channels(paths[:2]), [[[1, 2], [3, 4]], [[5, 6], [0, 0]]])
    with pytest.raises(ValueError, match=r"three\.csv.* has 3 transmit antennas"):
        read_channels(paths)


BANNER = "%%MatrixMarket matrix coordinate real symmetric\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff\n" + BANNER + "% note\n\n2 2 2\n\n1 1 +1.5D+02\n2\t1\t3 ",
        (BANNER + "2 2 2\n1 1 150\n2 1 3\n\n").replace("\n", "\r\n"),
        BANNER.replace("coordinate", "array") + "2 2\n150\n3\n0",
    ],
)
def test_matrix_market_as_editors_and_fortran_leave_it(tmp_path, text):
    (tmp_path / "m.mtx").write_bytes(text.encode())
    assert_array_equal(load(tmp_path / "m.mtx"), [[150, 3], [3, 0]])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("1 1 1,5\n2 2 3\n", "line 3: '1 1 1,5'"),
        ("1 1 1 5\n2 2 3 5\n", "line 3"),
        ("1 1 1\n2 2 1e", "line 4"),
        ("1 1 1\n", "cut off"),
        ("1 2 1\n2 1 1\n", "both triangles"),
        ("1 1 1\n3 1 1\n", "out of bounds"),
    ],
)
def test_matrix_market_is_never_read_in_part(tmp_path, body, cause):
    (tmp_path / "m.mtx").write_text(BANNER + "2 2 2\n" + body)
    with pytest.raises(ValueError, match=cause):
        load(tmp_path / "m.mtx")


SAVERS = {
    "m.npy": np.save,
    "m.npz": lambda path, A: np.savez(path, A=A),
    "packed.npz": lambda path, A: np.savez_compressed(path, A=A),
    "v4.mat": lambda path, A: scipy.io.savemat(path, {"A": A}, format="4"),
    "v6.mat": lambda path, A: scipy.io.savemat(path, {"A": A}),
    "v7.mat": lambda path, A: scipy.io.savemat(path, {"A": A}, do_compression=True),
    "v73.mat": lambda path, A: save_v73(path, {"A": A}),
    "m.mtx": scipy.io.mmwrite,
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_missing_empty_or_cut_off_file_is_named(tmp_path, name):
    path, A = tmp_path / name, hermitian()
    with pytest.raises(ValueError, match=f"{name}: No such file"):
        load(path)
    SAVERS[name](path, A)
    assert_allclose(load(path), A, atol=1e-14)
    whole = path.read_bytes()
    for length in np.linspace(0, len(whole) - 50, 25).astype(int):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=name):
            load(path)


def test_damaged_sparse_indices_are_refused(tmp_path):
    parts = {"format": "csc", "shape": (2, 2), "data": [1.0], "indices": [0]}
    np.savez(tmp_path / "m.npz", indptr=[0, 10**6, 0], **parts)
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "m.npz")


class Trap:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


@pytest.mark.parametrize("name", ["m.npy", "m.npz"])
def test_nothing_is_unpickled(tmp_path, name):
    SAVERS[name](tmp_path / name, np.array([Trap()]))
    with pytest.raises(ValueError, match="pickled Python objects"):
        load(tmp_path / name)


def declare_huge_arrays(folder):
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": (30_000, 30_000)}
    npy.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(folder / "m.npz", "w") as archive:
        archive.writestr("A.npy", header.getvalue())
    with open(folder / "m.npy", "wb") as stream:
        stream.truncate(stream.write(header.getvalue()) + 8 * 30_000**2)  # a hole
    (folder / "rows.mtx").write_text(BANNER + "900000000 900000000 1\n1 1 1\n")
    (folder / "entries.mtx").write_text(BANNER + "90000 90000 900000000\n1 1 1\n")
    dense = BANNER.replace("coordinate", "array")
    (folder / "dense.mtx").write_text(dense + "30000 30000\n1\n")
    scipy.io.savemat(folder / "v6.mat", {"A": np.eye(7)})
    sizes = [np.array([n, n], "<i4").tobytes() for n in (7, 30_000)]
    (folder / "v6.mat").write_bytes((folder / "v6.mat").read_bytes().replace(*sizes))
    save_v73(folder / "v73.mat", {})
    with h5py.File(folder / "v73.mat", "a") as file:
        array = file.create_dataset("A", (30_000, 30_000), "f8", chunks=True)
        array.attrs["MATLAB_class"] = np.bytes_("double")


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory the Linux way")
def test_a_huge_header_is_refused_under_a_memory_cap(tmp_path):
    declare_huge_arrays(tmp_path)
    script = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (500_000_000, 500_000_000))
from manifoldkit.cli.files.matrices import read_matrices
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        read_matrices([path, path])
    except ValueError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path])
    assert printed.count(b"over the limit") == 7


def test_files_written_by_numpy_and_pandas(data):
    folder = data / "formats"
    paths = [*folder.glob("numpy_*"), *folder.glob("pandas_*")]
    assert len(paths) == 4
    for path in paths:
        assert_array_equal(load(path), np.load(folder / "expected.npy"))


def test_files_written_by_matlab(data):
    folder = data / "formats"
    for path in folder.glob("testcomplex_*"):
        assert_allclose(load(path), [np.exp(1j * np.pi / 4 * np.arange(9))], atol=1e-15)
    for kind in ("complex", "sparse"):
        expected = scipy.io.loadmat(folder / f"matjl_v7_{kind}.mat", spmatrix=False)
        for path in folder.glob(f"matjl_*_{kind}.mat"):
            for name, *_ in scipy.io.whosmat(folder / f"matjl_v7_{kind}.mat"):
                dense = scipy.sparse.coo_array(expected[name]).toarray()
                assert_array_equal(load(path, name), dense)
    for path in folder.glob("*.mtx"):
        assert_array_equal(load(path), scipy.io.mmread(path, spmatrix=False).toarray())


def test_a_mat_file_that_lost_its_second_matrix_is_called_cut_off(tmp_path):
    path = tmp_path / "pair.mat"
    scipy.io.savemat(path, {"A": hermitian(), "B": hermitian()})
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ValueError, match="cut off"):
        read_matrices([path])
