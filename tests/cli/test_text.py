import numpy as np
import pytest
from numpy.testing import assert_array_equal

from manifoldkit.cli.files.reading import DataFile

COMPLEX = np.array([[2, 1j, 0.5 - 1.5j], [-1j, 1, 3 + 4j]])
REAL = np.array([[1.5, -2, 3], [4, 5.25, 600]])


@pytest.fixture
def read(tmp_path):
    def read(content, square=False):
        path = tmp_path / "m.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        file = DataFile.open(path, square)
        return file.load(file.variables[0])

    return read


@pytest.mark.parametrize(
    "content",
    [
        " (2+0j)  (0+1j)  (5e-01-1.5e+00j)\n (0-1j)  (1+0j)  (3+4j)\n",
        " (2+0j), (0+1j), (5e-01-1.5e+00j)\n (0-1j), (1+0j), (3+4j)\n",
        ",0,1,2\n0,(2+0j),1j,(0.5-1.5j)\n1,(-0-1j),(1+0j),(3+4j)\n",
        "0,1,2\n(2+0j),1j,(0.5-1.5j)\n(-0-1j),(1+0j),(3+4j)\n",
        "0,(2+0j),1j,(0.5-1.5j)\n1,(-0-1j),(1+0j),(3+4j)\n",
        "2+0i,0+1i,5.0e-01-1.5i\n0-1i,1+0i,3+4i",
        "\ufeff2;i;0,5-1,5i\r\n-i;1;3+4i\r\n",
        'sep=,\r\n"2","i","0,5-1,5i"\r\n"-i","1","3+4i"\r\n',
        "H =\n\n  2.0 + 0.0i   0.0 + 1.0i   0.5 - 1.5i\n 0.0 - 1.0i 1.0 + 0.0i 3.0 + 4.0i",
        "2, i, 0.5 - 1.5i\r-i, 1, 3 + 4 i\r",
        "(2,0) (0,1) (0.5,-1.5)\n(0,-1) (1,0) (3,+4)\n",
        "2\tI\t0.5\N{MINUS SIGN}1.5*I\n-I\t1\t3+4*I\n",
        "re0,im0,re1,im1,re2,im2\n2,0,0,1,0.5,-1.5\n0,-1,1,0,3,4\n",
        "# I0 Q0 I1 Q1 I2 Q2\n2 0 0 1 0.5 -1.5\n0 -1 1 0 3 4\n",
        ",a_real,b_real,c_real,a_imag,b_imag,c_imag\n0,2,0,.5,0,1,-1.5\n1,0,1,3,-1,0,4\n",
        "rx,Re(h1),Im(h1),Re(h2),Im(h2),Re(h3),Im(h3)\n1,2,0,0,1,.5,-1.5\n2,0,-1,1,0,3,4",
        '"","V1","V2","V3"\n"1",2+0i,0+1i,0.5-1.5i\n"2",0-1i,1+0i,3+4i\n',
    ],
)
def test_every_spelling_gives_the_complex_matrix(read, content):
    assert_array_equal(read(content), COMPLEX)


@pytest.mark.parametrize(
    "content",
    [
        "Channel of user 1\n2024-03-01\n\n1.5,-2,3\n,,\n4,5.25,600\n\n",
        "Messung Köln;;\r\n;;\r\n1,5;-2;3\r\n4;5,25;600\r\n".encode("cp1252"),
        "# made by hand\n## 1 2 3\n% twice\n1.5 -2 3  # first\n4 5.25 6.0D+02\n",
        "1,5 -2 3\n4 5,25 600\n",
        "1,5\t-2\t3\t\n4\t5,25\t600\t\n",
        "1.5|-2|3\n4|5.25|600\n",
        "1.5 -2 3;\n4 5.25 600;\n",
        "1.5 \t-2 3\n4\t5.25\t600\n",
        "tx1,tx2,tx3\n1.5,-2,3\n4,5.25,600\nSource: the lab\n",
        "antenna,a,b,c\nrx 1,1.5,-2,3\nrx 2,4,5.25,600\n",
        "a,b,c,note\n1.5,-2,3,checked\n4,5.25,600,to do\n",
        ",,,\n,1.5,-2,3\n,4,5.25,600\n",
        "     0     1    2\n0  1.5    -2    3\n1    4  5.25  600\n",
        "1.5\t-2\t3\r\n4\t5.25\t600\r\n".encode("utf-16"),
        "\ufeff1.5\t-2\t3\n4\t5.25\t600".encode("utf-16-be"),
        "0,1,2\n1.5,-2.0,3.0\n4.0,5.25,600.0\n",
        "rx,0,1,2\n0,1.5,-2,3\n1,4,5.25,600\n",
        "rx,0,1,2\nfront,1.5,-2,3\nback,4,5.25,600\n",
        "name,10,20,30\nrx1,1.5,-2,3\nrx2,4,5.25,600\n",
        "id,a,b,c\n17,1.5,-2,3\n12,4,5.25,600\n",
        "\ttx 1\ttx 2\ttx 3\nrx 1\t1.5\t-2\t3\nrx 2\t4\t5.25\t600\n",
        "left,middle,right\n1.5,-2,3\n4,5.25,600\n",
        "tx10,tx2,tx9\n3,1.5,-2\n600,4,5.25\n",
        "# Phase 2: a real channel at 20 dB, size 2x3\n1.5 -2 3\n4 5.25 600\n",
        "# cross-polar antennas\n1.5,-2,3\r\r\n4,5.25,600\r\r\n",
        "1.5 -2 3\n# checked twice\n4 5.25 600\n",
        "\t0\t1\t2\n0\t1.5\t-2\t3\n1\t4\t5.25\t600\n",
    ],
)
def test_titles_labels_and_separators_leave_the_real_matrix(read, content):
    matrix = read(content)
    assert matrix.dtype == np.float64
    assert_array_equal(matrix, REAL)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("0,1\n1,0\n", [[0, 1], [1, 0]]),
        ("0,1\n2.0,1.0\n1.0,3.0\n", [[2, 1], [1, 3]]),
        ("a,b\n1,2\n2,5\n", [[1, 2], [2, 5]]),
        ("row,a,b\n1,7,2\n2,2,5\n", [[7, 2], [2, 5]]),
        ("0,7,2\n1,2,5\n", [[7, 2], [2, 5]]),
        ("1,2\n2,5\n", [[1, 2], [2, 5]]),
        ("7\n", [[7]]),
        ("1 0 0 0\n0 1 0 0\n\n0 0 1 0\n0 0 0 1\n", np.eye(4)),
    ],
)
def test_squareness_tells_counting_labels_from_data(read, content, expected):
    assert_array_equal(read(content, square=True), expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1,2,3\n4,5\n", "line 2 has 2 entries, but line 1 has 3"),
        ("1,2\n3,4,5\n6,7,8\n", "line 2 has 3 entries, but line 1 has 2"),
        ("1,,3\n4,5,6\n", "line 1, entry 2: the cell is empty"),
        (",2.5,3\n4,5,6\n", "line 1, entry 1: the cell is empty"),
        ("1,oops,3\n4,5,6\n", "line 1, entry 2: 'oops' is not a number"),
        ("1,2,3\n4,5,6\nNA,NA,NA\n", "line 3, entry 1: 'NA' is not"),
        ("#N/A,#N/A\n4,5\n", "line 1, entry 1: '#N/A' is not"),
        ("1,2\n#DIV/0!,5\n", "line 2, entry 1: '#DIV/0!' is not"),
        ("(1+1j),(2+1j)\n(3+1j),(4+", "line 2, entry 2"),
        ("1.0e+03 *\n\n1.5 2 3\n4 5 6\n", "line 1"),
        ("A\n1,2\n3,4\nB\n5,6\n7,8\n", "line 4, entry 1: 'B' is not"),
        ("1,234\t5\n6\t7\n", "'1,234' could mark decimals or thousands"),
        ("1.234,5;5\n6;7\n", "thousands separators"),
        ("0,1,2\n0.5,1,2.5\n", "could be labels or data"),
        ("1,2,3,4\n0.5,1.5,2.5,3\n", "line 1 counts 1, 2, 3"),
        ("2400,2410,2420\n0.5,1.5,2.5\n", "line 1 counts"),
        ("1,0.5,1.5\n2,1.5,2.5\n", "the first column counts"),
        ("a,b,c\n1,0.5,1.5\n2,1.5,2.5\n", "the first column counts"),
        (
            "rx,tx,re,im\n0,0,.5,.1\n0,1,.2,.3\n1,0,.5,.1\n1,1,.2,.3\n",
            "imaginary parts",
        ),
        ("tx1,tx2,tx3\n.5,.1,\n.2,.3,\n", "line 1 names 3 columns, but line 3 has 2"),
        ("rx1,.5,.1\nrx2,.2,.3\nTotal,.7,.4\n", "rows of different kinds"),
        ("h11,h12,h21,h22\n.5,.1,.2,.3\n", "counts two axes"),
        ("rx1_tx1,rx1_tx2,rx2_tx1,rx2_tx2\n.5,.1,.2,.3\n", "counts two axes"),
        ("rx1,,rx2,\ntx1,tx2,tx1,tx2\n.5,.1,.2,.3\n", "counts two axes"),
        ("tx1,tx2\n.5,.1,.2,.3\n", "names 2 columns"),
        ("row,col,value\n0,0,.5\n0,1,.2\n", "columns of different kinds"),
        ("1 1 .5\n2 1 .2\n1 2 .3\n2 2 .1\n", "row and column of each entry"),
        ("mag1,phase1,mag2,phase2\n.5,10,.2,30\n", "magnitudes and phases"),
        ("b1,w1,b2,w2\n.5,10,.2,30\n", "columns of different kinds"),
        ("time,tx1,tx2\n0.1,.5,.2\n0.2,.3,.4\n", "columns of different kinds"),
        ("freq,tx1,tx2\n10,.5,.2\n20,.3,.4\n", "columns of different kinds"),
        ("tx1,tx2\n(dB),(dB)\n-3.5,-20\n", "line 2: '(dB) (dB)' suggests decibels"),
        ("# columns are re, im, re, im\n.5 .1 .2 .3\n", "imaginary parts"),
        ("# real part\n.5 .1\n# imaginary part\n.2 .3\n", "line 3"),
        ("re,.5,.1\nim,.2,.3\n", "imaginary parts"),
        ("# user 1\n.5 .1\n# user 2\n.2 .3\n", "could be several matrices"),
        (".5 .1\n# New slice\n.2 .3\n# New slice\n", "could be several matrices"),
        (".5 .1\n.2 .3\n\n.4 .6\n.7 .8\n", "line 3 divides the rows"),
        (".5 .1\n.2 .3\n# next user\n.4 .6\n.7 .8\n", "line 3 divides the rows"),
        ("# polar\n.5 10 .2 30\n", "magnitudes and phases"),
        ("user,tx1,tx2\n1,.5,.1\n1,.2,.3\n2,.4,.6\n", "'1' repeats"),
        ("# Array shape: (2, 1, 2)\n.5 .1\n.2 .3\n", "another shape"),
        ("% scale: 1e-3\n.5 .1\n", "scale factor"),
        (".5 .1 .2\nin units of 1e-6\n", "line 2"),
        ("# transposed\n.5 .1\n", "transposed"),
        ("1\N{NO-BREAK SPACE}234,5\n", "thousands separators"),
        ("2,(1.5)\n(1.5),3\n", "'(1.5)' could be positive or negative"),
        ("####,2\n3,4\n5,6\n", "line 1, entry 1: '####' is not"),
        ("a title\nand no more\n", "holds no numbers"),
        ("\n \n", "holds no numbers"),
        ("1,2\n3,4\n".encode("utf-16-le"), "UTF-16 without a byte-order mark"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(ValueError, match=r"m\.csv") as error:
        read(content)
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("tx1,tx2,tx3\n1,2,3\n.5,.1,.2\n", [[1, 2, 3], [0.5, 0.1, 0.2]]),
        ("tx1,tx2,tx3\n0,.5,.1\n1,.2,.3\n", [[0, 0.5, 0.1], [1, 0.2, 0.3]]),
        (
            "tx1,tx2,tx3\n1,1,.5\n2,1,.2\n1,2,.3\n",
            [[1, 1, 0.5], [2, 1, 0.2], [1, 2, 0.3]],
        ),
        ("1.0,2.0,3.0\n.5,.1,.2\n", [[1, 2, 3], [0.5, 0.1, 0.2]]),
        ("rx1,1,2,3\nrx2,.5,.1,.2\n", [[1, 2, 3], [0.5, 0.1, 0.2]]),
        (",2.4,2.5\nrx1,.5,.1\nrx2,.2,.3\n", [[0.5, 0.1], [0.2, 0.3]]),
    ],
)
def test_labels_or_decimal_points_settle_a_doubtful_table(read, content, expected):
    assert_array_equal(read(content), expected)


@pytest.mark.parametrize("separator", [",", " ", "\t", ";"])
def test_random_matrices_survive_savetxt(read, tmp_path, separator):
    rng = np.random.default_rng(0)
    for shape in [(1, 1), (1, 4), (4, 1), (2, 2), (7, 5)]:
        real, imaginary = rng.normal(size=(2, *shape)) * 10.0 ** rng.integers(-30, 30)
        for matrix in (real, real + 1j * imaginary):
            np.savetxt(tmp_path / "saved", matrix, delimiter=separator)
            assert_array_equal(read((tmp_path / "saved").read_text()), matrix)
