from functools import partial

import pytest

import abstraction_jax as aj

torch = pytest.importorskip("torch")

from abstraction_jax.models.pretrained.hub import torch_device  # noqa: E402

VARIABLE = "ABSTRACTION_JAX_BASE_DEVICE"


@pytest.fixture
def reports(monkeypatch):
    """Makes PyTorch report an accelerator of the given kind."""

    def report(kind):
        device = torch.device(kind)
        monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: device)

    monkeypatch.delenv(VARIABLE, raising=False)
    torch_device._working_device.cache_clear()
    yield report
    torch_device._working_device.cache_clear()


def test_a_device_without_kernels_gives_way_to_the_cpu_with_one_warning(reports, caplog):
    reports("meta")  # It holds shapes, and computes no values.
    assert [torch_device.chosen().type for _ in range(2)] == ["cpu", "cpu"]
    (warning,) = caplog.messages
    assert warning.startswith("Bases run on the CPU") and "\n" not in warning
    assert torch_device.has_bfloat16() == bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def test_the_variable_keeps_bases_off_a_device_that_works(reports, monkeypatch):
    reports("cpu:1")
    assert torch_device.chosen().index == 1
    monkeypatch.setenv(VARIABLE, "cpu")
    assert torch_device.chosen() == torch.device("cpu")
    monkeypatch.setenv(VARIABLE, "cpus")
    with pytest.raises(aj.UserError, match="must be auto or cpu, not cpus"):
        torch_device.chosen()


def test_float32_is_full_whatever_the_program_has_set_and_its_settings_return(request):
    backends = torch.backends
    theirs = [(backends.cuda.matmul, "tf32"), (backends.cudnn.conv, "tf32")]
    theirs += [(backends.cudnn.rnn, "ieee"), (backends.mkldnn.matmul, "bf16")]
    for operation, precision in theirs:
        request.addfinalizer(
            partial(setattr, operation, "fp32_precision", operation.fp32_precision)
        )
        operation.fp32_precision = precision
    with torch_device.full_float32():
        assert {operation.fp32_precision for operation, _ in theirs} == {"ieee"}
    assert [(operation, operation.fp32_precision) for operation, _ in theirs] == theirs
