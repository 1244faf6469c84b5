"""Which reader a file needs. Each is imported on use, as SciPy's are slow to load."""

import zipfile
from pathlib import Path

from manifoldkit.cli.files.numpy_files import npy_variable, npz_tree
from manifoldkit.cli.files.octave import is_octave, octave_tree
from manifoldkit.cli.files.text import read_text, text_variable, unpacked
from manifoldkit.cli.files.variable import ContentError, Tree

AS_NUMPY = "is never unpickled; save the array with numpy.save"
# Files that users may well give, by their first bytes.
FOREIGN = {
    b"Octave-1-": "is in Octave's binary format; save it with `save -v7` or `save -text`",
    b"\x80\x02\x8a\x0a": f"is a PyTorch file, which {AS_NUMPY}",
    **{bytes([0x80, v]): f"is a Python pickle, which {AS_NUMPY}" for v in range(2, 6)},
    b"\xd0\xcf\x11\xe0": "is an .xls or locked workbook; save it as .xlsx or CSV",
    b"PAR1": "is a Parquet file; save it as CSV, or the array with numpy.save",
    b"\x28\xb5\x2f\xfd": "is compressed by Zstandard; unpack it, or use gzip",
}


def tree_of(path: Path, square: bool) -> Tree:
    """Return what a file holds; `square` says that its matrices should be so."""
    with unpacked(path) as stream:
        start = stream.read(128)
    for mark, fault in FOREIGN.items():
        if start.startswith(mark):
            raise ContentError(fault)
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return npy_variable(path)
    if suffix == ".npz":
        return npz_tree(path)
    if suffix in (".xlsx", ".xlsm"):
        from manifoldkit.cli.files.workbook import workbook_tree

        return workbook_tree(path, square)
    if start.startswith((b"\x89HDF", b"MATLAB 7.3")) or suffix in (".h5", ".hdf5"):
        from manifoldkit.cli.files.hdf5 import hdf5_tree

        return hdf5_tree(path)
    # A .mat file may also be text, from Octave or `save -ascii`.
    if suffix == ".mat" and (start.startswith(b"MATLAB") or b"\0\0" in start):
        from manifoldkit.cli.files.matlab import matlab_tree

        return matlab_tree(path)
    if start.startswith(b"PK\x03\x04"):
        raise ContentError(_archive_fault(path))
    text = read_text(path)
    if suffix in (".mtx", ".mm") or "%%matrixmarket" in text[:200].lower():
        from manifoldkit.cli.files.matrix_market import mtx_variable

        return mtx_variable(text)
    return octave_tree(text) if is_octave(text) else text_variable(text, square)


def _archive_fault(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        names = {Path(name).name for name in archive.namelist()}
    if "data.pkl" in names:
        return f"is a PyTorch file, which {AS_NUMPY}"
    if names & {"content.xml", "[Content_Types].xml"}:
        return "is an office document; save the sheet as .xlsx or CSV"
    return "is a zip archive; unpack it, or name it .npz if NumPy wrote it"
