"""Lab6's challenge: its faults, its judge and our own entry, on a tiny model and always on the CPU's rules."""

import math
from pathlib import Path

import pytest
import torch
from lab_sources import DEVICE, import_from_lab

pytestmark = [pytest.mark.slow, pytest.mark.thorough]
baseline, challenge, faults, gpt, probes, text = (
    import_from_lab("lab6", f"src.{name}") for name in ("baseline", "challenge", "faults", "gpt", "probes", "text")
)
CONFIG = gpt.Config(vocabulary=512, context=16, layers=1, heads=2, width=32)


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    data = text.load(CONFIG.vocabulary, tmp_path_factory.mktemp("tokens"))
    return challenge.Judge(CONFIG, data, "cpu", batch=16, steps=20, cap_gib=1)


def trainer(source):
    names = {}
    exec(source, names)
    return names["Trainer"]


def edited(old, new):
    source = Path(baseline.__file__).read_text()
    assert old in source
    return trainer(source.replace(old, new))


@pytest.mark.parametrize("dealt", [[], list(faults.FAULTS)])
def test_the_faults_slow_a_trainer_but_leave_what_it_learns(judge, dealt):
    slow = trainer(faults.trainer_with(dealt))
    assert judge.train(slow).loss == pytest.approx(judge.baselines[0].loss, abs=judge.noise / 10)
    with pytest.raises(AssertionError, match="times as many operators"):
        judge.check(slow)


def test_seats_get_different_faults_and_keep_their_file(tmp_path):
    assert len({frozenset(faults.faults_of(f"node1:/seats/{number}")) for number in range(30)}) > 15
    (path := tmp_path / "mine.py").write_text("my work")
    faults.deal(str(path))
    assert path.read_text() == "my work"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "np.stack([self.tokens[start : start + window] for start in starts])",
            "self.tokens[starts[:, None] + range(window)]",
        ),
        ("torch.autocast(self.device, torch.bfloat16)", "torch.enable_grad()"),
    ],
)
def test_another_sound_trainer_gets_a_score(judge, old, new):
    judge.accepted = None
    judge.check(edited(old, new))
    assert math.isfinite(judge.accepted.tokens_per_second)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('self.optimizer.param_groups[0]["lr"] = learning_rate', "pass", "the baseline's loss is"),
        ("self.optimizer.zero_grad()", "pass", "changed in another way"),
        ("self.load(starts)", "self.load(starts[::2])", "changed in another way"),
        ("part[:, 1:])", "part[:, :-1])", "changed in another way"),
        ("weight_decay=0.1", "weight_decay=0", "weight decay is about 0.0"),
        ("nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)", "pass", "not clipped"),
        ("AdamW(model.parameters()", "AdamW(list(model.parameters())[:-1]", "norm.bias has moved less than half"),
    ],
)
def test_a_trainer_that_learns_something_else_gets_none(judge, old, new, message):
    with pytest.raises(AssertionError, match=message):
        judge.check(edited(old, new))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("self.load(starts)", "self.load(starts[1:])", "1 of its 16 windows"),
        ("self.load(starts)", "self.load(np.random.permutation(starts)[1:])", "1 of its 16 windows"),
        ("self.load(starts)", "self.load(starts)[:, :-1]", "1 tokens of each window"),
    ],
)
def test_leaving_out_a_sixteenth_of_each_batch_is_seen(old, new, message):
    with pytest.raises(AssertionError, match=message):
        probes.require_whole_batches(edited(old, new), baseline.Trainer, CONFIG, "cpu", 16)


def test_the_baseline_is_no_entry(judge):
    for entry in (baseline.Trainer, type("Trainer", (baseline.Trainer,), {})):
        with pytest.raises(AssertionError, match="the baseline's own class"):
            judge.check(entry)


def test_work_that_is_put_off_is_timed(judge, monkeypatch):
    events = []

    class Lazy:
        def __init__(self, model, tokens):
            model.register_state_dict_pre_hook(lambda *_: events.append("work"))

        def step(self, starts, learning_rate):
            pass

    monkeypatch.setattr(challenge.measure, "clock", lambda device: events.append("clock") or len(events))
    judge.train(Lazy)
    assert events == ["clock", "work", "clock"]


def test_our_entry_passes_the_probes(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda self: self)
    config = gpt.Config(vocabulary=64, context=8, layers=1, heads=2, width=32)
    entry = import_from_lab("lab6", "answer.trainer").Trainer
    for probe in (probes.require_whole_batches, probes.require_same_decay, probes.require_clipping):
        assert probe(entry, baseline.Trainer, config, DEVICE, 2) is None


# Triton's interpreter rounds to FP8 wrongly, and has no BF16.
@pytest.mark.parametrize(
    ("fp8", "most"), [((), 0.03), (("blocks", "head"), 0.25)] if DEVICE == "cuda" else [((), 1e-4)]
)
def test_our_entry_finds_autograds_gradients(fp8, most):
    config = gpt.Config(vocabulary=208, context=32, layers=2, heads=3, width=96)
    model, reference = gpt.build(config, DEVICE), gpt.build(config, DEVICE)
    batch = torch.randint(config.vocabulary, (2, 3, config.context), device=DEVICE)
    reference(*batch).backward()
    entry = import_from_lab("lab6", "answer.trainer").Trainer(model, None, fp8)
    # In FP8, the first pass only finds the scales.
    for _ in range(2 if fp8 else 1):
        model.zero_grad()
        entry.find_gradients(*batch)
    for (name, found), expected in zip(model.named_parameters(), reference.parameters(), strict=True):
        assert (found.grad - expected.grad).norm() <= most * expected.grad.norm(), name
