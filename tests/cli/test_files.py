import gzip
import io
import pickle
import subprocess
import sys
import uuid
import zipfile

import numpy as np
import openpyxl
import pytest
import scipy.io
import scipy.sparse
from numpy.lib import format as npy
from numpy.testing import assert_allclose, assert_array_equal

from manifoldkit.cli.files import channels as channel_files
from manifoldkit.cli.files import matrices
from manifoldkit.cli.files.reading import DataFile

h5py = pytest.importorskip("h5py")


def read_matrices(*arguments, **options):
    return matrices.read_matrices(*arguments, **options)[:2]


def read_channels(*arguments, **options):
    return channel_files.read_channels(*arguments, **options)[0]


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
        references = [
            [put_v73(store, uuid.uuid4().hex, cell).ref for cell in column]
            for column in np.atleast_2d(value).T
        ]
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


def octave_text(name, value):
    """Write a value as Octave's plain `save` does."""
    if isinstance(value, dict):
        kind, head = "scalar struct", f"# ndims: 2\n 1 1\n# length: {len(value)}\n"
        body = "".join(octave_text(*field) for field in value.items())
    elif scipy.sparse.issparse(value):
        value = value.tocoo()
        kind = "sparse complex matrix"
        head = "# nnz: {}\n# rows: {}\n# columns: {}\n".format(value.nnz, *value.shape)
        entries = zip(value.row + 1, value.col + 1, value.data, strict=True)
        body = "".join(f"{i} {j} ({z.real},{z.imag})\n" for i, j, z in entries)
    else:
        value = np.atleast_2d(value)
        head = f"# ndims: {value.ndim}\n {' '.join(map(str, value.shape))}\n"
        if value.dtype == object:
            kind = "cell"
            body = "".join(octave_text("<cell-element>", c) for c in value.T.flat)
        else:
            kind = "complex matrix"
            body = "".join(f" ({z.real},{z.imag})\n" for z in value.T.flat)
    return f"# name: {name}\n# type: {kind}\n{head}{body}\n\n"


def save_octave(path, variables):
    path.write_text("".join(octave_text(*item) for item in variables.items()))


@pytest.fixture(params=[scipy.io.savemat, save_v73, save_octave])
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


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(list(row))
    book.save(path)


SAVERS = {
    "m.npy": np.save,
    "m.npz": lambda path, A: np.savez(path, A=A),
    "packed.npz": lambda path, A: np.savez_compressed(path, A=A),
    "v4.mat": lambda path, A: scipy.io.savemat(path, {"A": A}, format="4"),
    "v6.mat": lambda path, A: scipy.io.savemat(path, {"A": A}),
    "v7.mat": lambda path, A: scipy.io.savemat(path, {"A": A}, do_compression=True),
    "v73.mat": lambda path, A: save_v73(path, {"A": A}),
    "m.mtx": scipy.io.mmwrite,
    "octave.mat": lambda path, A: save_octave(path, {"A": A}),
    "m.h5": lambda path, A: save_hdf5(path, A=A),
    "m.xlsx": lambda path, A: save_workbook(path, A=[map(str, row) for row in A]),
    "m.csv.gz": np.savetxt,
    "m.txt.bz2": np.savetxt,
    "m.txt.xz": np.savetxt,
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


def test_the_axes_of_cells_take_roles_too(mat):
    channels = np.random.default_rng(0).normal(size=(5, 2, 3, 4)) + 1j
    channels[:, 1, 2] = 0  # the second user has an antenna less
    ragged = [channels[t, u, : 3 - u] for u in range(2) for t in range(5)]
    paths = mat(H=cells(*ragged).reshape(2, 5))
    with pytest.raises(ValueError, match=r"2×5 cells of 3×4.*--axes users,batch,rec"):
        read_channels(paths)
    assert_array_equal(read_channels(paths, users=2), channels)
    axes = "users,batch,receive,transmit"
    assert_array_equal(read_channels(paths, axes=axes), channels)
    nested = mat(H=cells(*(cells(*trial) for trial in channels)))
    axes = "batch,users,receive,transmit"
    assert_array_equal(read_channels(nested, axes=axes), channels)
    structs = mat(log=cells(*({"csi": c, "rssi": np.ones((1, 1))} for c in channels)))
    assert_array_equal(read_channels(structs, "csi", axes), channels)
    with pytest.raises(ValueError, match="5 cells of 2×3×4: --axes names 2"):
        read_channels(structs, "csi", "receive,transmit")


def test_a_table_of_cells_is_a_batch_of_matrices(mat):
    A = hermitian(2, 3)
    paths = mat(A=cells(*A.reshape(6, 3, 3)).reshape(2, 3), B=hermitian())
    assert_array_equal(read_matrices(paths)[0], A)


def test_measured_packets_in_cells_and_in_structs(data):
    path = data / "formats" / "csikit_packets.mat"
    saved = scipy.io.loadmat(path, simplify_cells=True)
    packets = {
        "csi_scaled": saved["csi_scaled"],
        "csi": [p["csi"] for p in saved["csi"]],
    }
    for name, cells in packets.items():
        read = read_channels([path], name, "batch,transmit,receive,batch")
        assert read.shape == (26, 30, 1, 3, 2)
        assert_array_equal(read[:, :, 0], np.stack(cells).transpose(0, 3, 2, 1))


def test_a_vector_beside_a_matrix_could_be_the_channel(mat):
    g = np.arange(4.0)[None]
    paths = mat(g=g, Q=hermitian(), snr=np.ones((1, 1)))
    with pytest.raises(ValueError, match=r"g \(1×4\).*--name"):
        read_channels(paths)
    assert_array_equal(read_channels(paths, "g"), [g])
    assert_array_equal(read_channels(mat(g=g, snr=np.ones((1, 1)))), [g])


def test_single_antenna_users_need_no_receive_axis(tmp_path):
    channels = np.arange(24.0).reshape(3, 2, 4)
    np.save(tmp_path / "h.npy", channels)
    read = read_channels([tmp_path / "h.npy"], axes="batch,users,transmit")
    assert_array_equal(read, channels[:, :, None])


@pytest.mark.parametrize("text", ["rx1,rx2\n.5,2\n3,4\n", "tx1,.5,2\ntx2,3,4\n"])
def test_labels_that_turn_the_channel_round_need_axes(tmp_path, text):
    (path := tmp_path / "h.csv").write_text(text)
    with pytest.raises(ValueError, match="--axes transmit,receive"):
        read_channels([path])
    assert_array_equal(
        read_channels([path], axes="transmit,receive"), [[[0.5, 3], [2, 4]]]
    )


def test_rows_that_are_labelled_as_users_are_not_one_users_antennas(tmp_path):
    (path := tmp_path / "h.csv").write_text("user,0,1\n0,.5,2\n1,3,4\n")
    with pytest.raises(ValueError, match="--axes users,transmit"):
        read_channels([path])
    assert_array_equal(
        read_channels([path], axes="users,transmit"), [[[0.5, 2]], [[3, 4]]]
    )


def test_files_written_by_octave(data):
    folder = data / "formats" / "octave"
    twin = scipy.io.loadmat(folder / "Hc.mat")["H"]
    assert_array_equal(read_channels([folder / "Hc.txt"]), np.stack(twin[0]))
    listed = np.loadtxt(folder / "H3.txt", skiprows=5)
    assert_array_equal(load(folder / "H3.txt"), listed.reshape(3, 4, 2).T)
    assert_array_equal(read_channels([folder / "Heye.txt"]), [np.eye(3)])
    sparse = read_channels([folder / "Hs.txt"])
    assert sparse.shape == (1, 2, 4)
    assert sparse[0, 1, 2] == -1.5449334383010864 - 0.68274164199829102j
    both = np.loadtxt(folder / "HG.txt")
    assert_array_equal(read_channels([folder / "HG.txt"]), [both[:2]])
    assert_array_equal(read_channels([folder / "HG.txt"], "G"), [both[2:]])
    with pytest.raises(ValueError, match=r"Octave's binary format.*save -v7"):
        load(folder / "bin.mat")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            "global matrix|# rows: 2|# columns: 2| 1 Inf| NA 4",
            [[1, np.inf], [np.nan, 4]],
        ),
        ("int8 matrix|# ndims: 2| 2 2| 1| 3| 2| 4", [[1, 2], [3, 4]]),
        ("float complex scalar|(1,2)", np.complex64([[1 + 2j]])),
        ("bool|1", [[1]]),
        ("complex diagonal matrix|# rows: 1|# columns: 2|(1,1)", [[1 + 1j, 0]]),
        ("permutation matrix|# size: 3|# orient: c|2|3|1", np.eye(3)[:, [1, 2, 0]]),
        ("double_range|# base, limit, increment|0 0.3 0.1", [[0, 0.1, 0.2, 0.3]]),
        ("sparse bool matrix|# nnz: 1|# rows: 1|# columns: 2|1 2 1", [[0, 1]]),
    ],
)
def test_octaves_types_among_others_that_hold_no_numbers(tmp_path, lines, expected):
    text = (
        "# name: f|# type: function handle|@<anonymous>|@(x) x + k|# length: 1|"
        "# name: k|# type: scalar|2|||# name: s|# type: string|# elements: 1|"
        f"# length: 3|1 2|||# name: A|# type: {lines}||"
    )
    (path := tmp_path / "m.txt").write_text(text.replace("|", "\r\n"))
    assert [variable.name for variable in DataFile.open(path).variables] == ["A"]
    assert_allclose(load(path), expected)
    assert (load(path).dtype == np.complex64) == ("float" in lines)


def test_text_is_known_by_its_contents_not_its_name(tmp_path):
    market = (BANNER + "2 2 2\n1 1 150\n2 1 3\n").encode()
    files = {
        "m.txt": market,
        "m.mtx.gz": gzip.compress(market),
        "ascii.mat": b"   1.500e+02   3.000e+00\n   3.000e+00   0.000e+00\n",
        "zipped.mat": gzip.compress(octave_text("A", [[150, 3], [3, 0]]).encode()),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        assert_array_equal(load(tmp_path / name), [[150, 3], [3, 0]])


def test_compressed_text_is_limited_as_it_unpacks(tmp_path, monkeypatch):
    monkeypatch.setattr("manifoldkit.cli.files.text.MAX_BYTES", 10_000)
    (tmp_path / "m.csv.gz").write_bytes(gzip.compress(b"1.5,2\n" * 5000))
    with pytest.raises(ValueError, match="over the limit"):
        load(tmp_path / "m.csv.gz")


def test_plain_hdf5_keeps_its_axes(tmp_path):
    A, path = hermitian(2), tmp_path / "m.hdf"
    pairs = np.rec.fromarrays([A.real, A.imag], names="re,im")
    save_hdf5(path, **{"run/A": A, "run/B": pairs, "note": "text", "packed": A.real})
    assert_array_equal(read_matrices([path], "/run/A"), [A, A])
    with h5py.File(path, "a") as file:
        file["packed"].attrs["scale_factor"] = 0.1
    with pytest.raises(ValueError, match="scale_factor"):
        load(path, "packed")


def test_the_sheets_of_a_workbook_are_its_variables(tmp_path):
    path = tmp_path / "m.xlsx"
    A = [[], [None, "Noise"], [None, 2, "1+i"], [None, "1-i", 3.5]]
    B = [[None, 0, 1], [0, 1e-9, 0], [1, 0, 2]]
    save_workbook(path, notes=[["run", 7], [1, 2, "#DIV/0!"]], A=A, B=B)
    read = read_matrices([path])
    assert_array_equal(read, [[[2, 1 + 1j], [1 - 1j, 3.5]], np.diag([1e-9, 2])])
    with pytest.raises(ValueError, match="sheet notes: line"):
        load(path, "notes")


def test_other_formats_are_named_with_a_way_out(tmp_path):
    (tmp_path / "h.pkl").write_bytes(pickle.dumps(Trap()))
    for name, member in [
        ("h.pt", "h/data.pkl"),
        ("h.ods", "content.xml"),
        ("h.zip", "h"),
    ]:
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr(member, "")
    with h5py.File(tmp_path / "h.h5", "w") as file:
        file.create_group("H").attrs["OCTAVE_NEW_FORMAT"] = 1
    causes = {
        "h.pkl": "pickle.*numpy.save",
        "h.pt": "PyTorch.*numpy.save",
        "h.ods": "xlsx",
        "h.zip": "unpack",
        "h.h5": "Octave.*-v7",
    }
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=cause):
            load(tmp_path / name)


def test_a_huge_and_nearly_empty_matrix_is_refused_as_it_is_read(tmp_path):
    (path := tmp_path / "m.mtx").write_text(BANNER + "9000000 9000000 1\n1 1 1\n")
    with pytest.raises(ValueError, match="not positive definite"):
        read_matrices([path, path])
    with pytest.raises(ValueError, match="over the limit"):
        read_channels([path])
