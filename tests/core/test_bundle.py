import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whyrec import pacing
from whyrec.storage.bundle import read_texts, write_texts
from whyrec.vocabulary import IDS_PER_STEP, Vocabulary


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(st.none() | st.text('",\\[]a用\n', max_size=6)), st.integers(1, 12))
def test_texts_come_back_wherever_the_steps_fall(tmp_path_factory, texts, step):
    folder = tmp_path_factory.getbasetemp()
    write_texts(folder, "texts", texts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("whyrec.storage.bundle.BYTES_PER_STEP", step)
        assert read_texts(folder, "texts") == texts


def test_every_id_is_found_at_its_place():
    ids = [f"i{place}" for place in range(2 * IDS_PER_STEP + 1)]
    assert list(map(Vocabulary(ids).index, [*ids, "other"])) == [*range(len(ids)), None]


def test_only_gentle_work_rests(monkeypatch):
    rests, clock = [], iter([0.0, pacing.STEP_SECONDS / 2, 0.5, 0.5, 9.0])
    monkeypatch.setattr(time, "sleep", rests.append)
    monkeypatch.setattr(time, "thread_time", lambda: next(clock))
    with pacing.gently():
        pacing.pause()
        pacing.pause()
    pacing.pause()
    assert rests == [0.5 * pacing.REST_PER_WORK]
