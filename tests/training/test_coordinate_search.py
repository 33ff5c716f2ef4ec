"""The search along ladders of values."""

from whyrec.training.coordinate_search import coordinate_search


def test_the_search_climbs_each_ladder_and_ignores_tiny_gains():
    ladders = {"a": [1, 2, 3, 4], "b": [1, 2, 3, 4], "c": [1, 2, 3]}

    def judge(values):
        return 10 - abs(values["a"] - 4) - abs(values["b"] - 1) + 1e-4 * values["c"]

    assert coordinate_search({"a": 2, "b": 3, "c": 2}, ladders, judge) == {"a": 4, "b": 1, "c": 2}
