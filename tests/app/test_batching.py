import asyncio

from whyrec.app.batching import Batcher


def batches_of(costs, limit):
    """The batches that calls with these costs form, and each call's result or error."""
    batches = []

    async def run(items):
        batches.append(items)
        return [1 / item for item in items]

    async def call_all():
        batcher = Batcher(run, limit)
        return await asyncio.gather(*(batcher(c, c or 1) for c in costs), return_exceptions=True)

    return batches, asyncio.run(call_all())


def test_a_batch_ends_at_its_limit_of_cost_and_a_dear_call_goes_alone():
    batches, results = batches_of([1, 2, 1, 1, 8, 1], limit=4)
    assert batches == [[1, 2, 1], [1], [8], [1]]
    assert results == [1, 0.5, 1, 1, 0.125, 1]


def test_a_failure_reaches_only_its_own_batch():
    _, results = batches_of([1, 0, 2], limit=2)
    assert list(map(type, results)) == [ZeroDivisionError, ZeroDivisionError, float]
