import json
import os
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

from manifoldkit.cli import precode
from manifoldkit.precoding import design_precoders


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


def saved_by(command, line):
    status, _, error = command(f"{line} --out out.npz")
    assert (status, error) == (0, "")
    return dict(np.load("out.npz"))


def test_power_and_noise_in_watts(command, channels):
    np.savez("weak.npz", H=1e-6 * channels)
    line = "precode weak.npz --streams 2"
    saved = saved_by(command, f"{line} --power 40 --noise 1e-12,4e-12")
    assert_allclose(np.linalg.norm(saved["precoders"], axis=(1, 2)) ** 2, 40)
    heard = channels / np.array([1, 2])[:, None, None]
    assert_allclose(
        saved["rates"], plain_rates(heard, saved["precoders"], [2, 2]), atol=1e-8
    )
    saved = saved_by(command, f"{line} --snr 130 --noise 1e-12")
    assert_allclose(np.linalg.norm(saved["precoders"], axis=(1, 2)) ** 2, 10)


def test_rates_that_are_all_nearly_zero_point_to_the_units(command, channels):
    np.savez("weak.npz", H=1e-6 * channels)
    line = "precode weak.npz --streams 2 --snr 20"
    assert "likely cause is units" in command(line)[2]
    assert command(line + " --normalize")[2] == ""
    assert "units" in command(line + ",30")[2]
    assert command(line + ",130")[2] == ""


def test_a_limit_for_each_antenna_gives_equal_gain_transmission(command):
    np.save("h.npy", [3, 4j, -1])
    line = "precode h.npy --axes transmit --streams 1 --power 99 --antenna-power 1,4,9"
    assert_allclose(saved_by(command, line)["rates"], [np.log2(1 + 14**2)], rtol=1e-4)


@pytest.mark.parametrize("axis", [0, 1, -2])
def test_one_budget_is_poured_along_the_named_axis(command, monkeypatch, axis):
    monkeypatch.setattr("manifoldkit.cli.precode.BLOCK_NUMBERS", 4)
    gains = np.random.default_rng(0).uniform(1, 2, size=(3, 4))
    np.save("h.npy", gains[..., None] ** 0.5)
    line = "precode h.npy --axes batch,batch,transmit --streams 1 --jobs 1"
    saved = saved_by(
        command, f"{line} --snr 10,20 --power-axis {axis} --tolerance 1e-5"
    )
    for power, rates, even in zip(
        (10, 100), saved["rates"], saved["zero_forcing_rates"], strict=True
    ):
        share = power / gains.shape[axis]
        level = share + np.mean(1 / gains, axis=axis, keepdims=True)
        assert_allclose(rates[..., 0], np.log2(level * gains), rtol=1e-3)
        assert_allclose(even[..., 0], np.log2(1 + share * gains))


def test_fairness_floors_and_estimation_error(command):
    np.save("h.npy", np.diag([2.0, 1]))
    line = "precode h.npy --axes users,transmit --streams 1 --power 5"
    fair = saved_by(command, f"{line} --objective max-min")
    assert_allclose(fair["rates"], np.log2([5, 5]), rtol=1e-3)
    floored = saved_by(command, f"{line} --minimum-rates 0,2")
    assert_allclose(floored["rates"], np.log2([9, 4]), rtol=1e-3)
    status, out, _ = command(f"{line} --minimum-rates 9 --json")
    assert (status, json.loads(out)["status"]) == (1, "infeasible")
    # An error of 0.2 at a power of 5 doubles the noise.
    doubled = saved_by(command, f"{line} --noise 2")["rates"]
    assert_allclose(
        saved_by(command, f"{line} --channel-error 0.2")["rates"], doubled, rtol=1e-3
    )


@pytest.mark.parametrize("name", ["last.npz", "last.mat"])
def test_an_earlier_design_is_the_start(command, channels, monkeypatch, name):
    line = "precode h.npz --streams 2,1 --snr 20"
    earlier = saved_by(command, line)["precoders"]
    command(f"{line} --out {name}")
    calls = []

    def design(*arguments, **options):
        calls.append(options)
        return design_precoders(*arguments, **options)

    monkeypatch.setattr(precode, "design_precoders", design)
    assert command(f"{line} --x0 {name} --starts 3 --seed 7 --tolerance 0.01")[0] == 0
    assert_array_equal(calls[0]["x0"], earlier)
    assert [calls[0][k] for k in ("starts", "rng", "tolerance")] == [3, 7, 0.01]
    assert "--x0 needs precoders of" in command(f"{line} --x0 {name} --streams 1")[2]


def test_a_sweep_is_the_single_runs_beside_zero_forcing(command, channels):
    line = "precode h.npz --streams 2 --antenna-power 3"
    swept = saved_by(command, f"{line} --snr -5,20 --plot out.svg")
    assert_array_equal(swept["snr"], [-5, 20])
    for snr, rates in zip((-5, 20), swept["rates"], strict=True):
        assert_allclose(
            rates, saved_by(command, f"{line} --snr {snr}")["rates"], atol=1e-6
        )
    ours, theirs = swept["rates"].sum(-1), swept["zero_forcing_rates"].sum(-1)
    assert np.all(ours > theirs)
    out = command(f"{line} --snr -5,20")[1]
    assert f"{ours[1].mean():.3f} bit/s/Hz, zero forcing {theirs[1].mean():.3f}" in out
    assert "zero forcing" in Path("out.svg").read_text()


@pytest.mark.parametrize("device", ["", "--device cpu"])
def test_a_sweep_of_one_channel_gives_its_capacities(command, device):
    if device:
        pytest.importorskip("torch")
    np.save("h.npy", [[3, 4j]])
    result = json.loads(
        command(f"precode h.npy --streams 1 --snr 0,10 --json {device}")[1]
    )
    assert result["snr"] == [0, 10]
    for name in ("rates", "zero_forcing_rates"):
        assert_allclose(result[name], np.log2([[26], [251]]))


def test_a_bad_channel_is_left_out_of_a_sweeps_means(command):
    np.save("h.npy", [[3, 4], [np.nan, 1]])
    line = "precode h.npy --axes batch,transmit --streams 1 --antenna-power 16"
    status, out, error = command(f"{line} --snr 0,20")
    assert (status, error) == (1, "")
    # Equal gains of 4 give (12 + 16)², and the matched filter backs off to a power of 25.
    assert f"{np.log2(785):.3f} bit/s/Hz, zero forcing {np.log2(626):.3f}" in out


def test_a_sweep_is_resumed(command, channels, monkeypatch):
    line = "precode h.npz --streams 2 --snr 0,10 --jobs 1 --resume --out"
    monkeypatch.setattr(precode, "BLOCK_NUMBERS", 3 * 24)
    command(f"{line} whole.npz")
    sizes = []

    def design(channels, **options):
        sizes.append(len(channels))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        return design_precoders(channels, **options)

    monkeypatch.setattr(precode, "design_precoders", design)
    assert command(f"{line} out.npz")[0] == 130
    assert (
        "with no --noise, not with --noise 2,2"
        in command(f"{line} out.npz --noise 2")[2]
    )
    assert command(f"{line} out.npz")[0] == 0
    assert sizes == [3, 3, 3, 3, 1]
    assert_array_equal(
        np.load("out.npz")["precoders"], np.load("whole.npz")["precoders"]
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "either --snr"),
        ("--snr 10 --power 1", "either --snr"),
        ("--snr 10 --noise 1,2", "give --power"),
        ("--power 1 --noise -90", "--noise, which is linear"),
        ("--power 0", "--power"),
        ("--power 1 --noise 1,2,3", "--noise lists 3"),
        ("--power 1 --antenna-power 1,2", "--antenna-power lists 2"),
        ("--power 1 --power-axis 1", "--power-axis"),
        ("--power 1 --weights 0,0", "--weights"),
        ("--power 1 --weights 1,-1", "--weights"),
        ("--power 1 --channel-error -1", "--channel-error"),
        ("--snr 0,,10", "--snr takes numbers"),
    ],
)
def test_options_that_do_not_fit_get_one_line(command, channels, options, cause):
    status, out, error = command(f"precode h.npz --streams 1 {options}")
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert cause in error
