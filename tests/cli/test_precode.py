import json
import os

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose


def plain_rates(channels, precoders, streams):
    rates = []
    for user, end in enumerate(np.cumsum(streams)):
        heard = channels[..., user, :, :] @ precoders
        others = np.delete(heard, range(end - streams[user], end), axis=-1)
        noise = np.eye(channels.shape[-2])
        logs = [np.linalg.slogdet(noise + m @ m.conj().mT)[1] for m in (heard, others)]
        rates.append((logs[0] - logs[1]) / np.log(2))
    return np.stack(rates, axis=-1)


@pytest.fixture
def channels(command):
    real, imaginary = np.random.default_rng(0).normal(size=(2, 5, 2, 3, 4))
    np.savez("h.npz", H=real + 1j * imaginary)
    return real + 1j * imaginary


def test_precoders_keep_the_power_and_give_the_reported_rates(command, channels):
    line = "precode h.npz --streams 2,1 --snr 20"
    status, out, _ = command(f"{line} --weights 1,3 --out out.npz --plot out.png")
    saved = np.load("out.npz")
    rates = plain_rates(channels, saved["precoders"], [2, 1])
    assert status == 0
    assert_allclose(np.linalg.norm(saved["precoders"], axis=(1, 2)) ** 2, 100)
    assert_allclose(saved["rates"], rates, atol=1e-8)
    assert f"{rates.mean(axis=0) @ [1, 3]:.3f} bit/s/Hz" in out
    assert os.path.getsize("out.png") > 5000
    unweighted = np.array(json.loads(command(f"{line} --json")[1])["rates"])
    assert np.all(rates[:, 1] > unweighted[:, 1])


def test_matlab_channels_come_back_with_the_batch_last(command, channels):
    scipy.io.savemat("h.mat", {"H": channels.transpose(2, 3, 1, 0)})
    line = "precode h.mat --streams 2 --snr 10 --out out.mat"
    assert "--axes receive,transmit,users,batch" in command(line)[2]
    assert command(line + " --axes receive,transmit,users,batch")[0] == 0
    saved = scipy.io.loadmat("out.mat")
    precoders = saved["precoders"].transpose(2, 0, 1)
    assert_allclose(
        saved["rates"].T, plain_rates(channels, precoders, [2, 2]), atol=1e-8
    )


def test_one_user_in_a_text_file_gets_the_capacity(command, tmp_path):
    (tmp_path / "h.csv").write_text("3e-4,4e-4i\n")
    _, out, _ = command("precode h.csv --streams 1 --snr 10 --normalize --json")
    assert_allclose(json.loads(out)["rates"], [np.log2(1 + 10 * 2)])
