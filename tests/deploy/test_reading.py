"""Tables in a real object store."""

import gzip

import pytest

from tests.support.datasets import feedback
from whyrec.errors import DataError
from whyrec.training.data.load import load_dataset
from whyrec.training.data.options import ReadOptions


def test_folders_of_parts_and_patterns(s3, url):
    s3.pipe_file(f"{url}/events/day=1/part-0.csv", b"user,item\nann,a\n")
    s3.pipe_file(f"{url}/events/day=2/part-0.csv.gz", gzip.compress(b"user,item\nbob,b\n"))
    s3.pipe_file(f"{url}/events/_SUCCESS", b"")
    s3.pipe_file(f"{url}/products/part-0.csv", b"item,title\na,Mug\nb,Cap\n")
    for data, items in (
        (url, None),
        (f"{url}/events/", f"{url}/products"),
        (f"{url}/events/day=?/*.csv*", f"{url}/products/*.csv"),
    ):
        dataset = load_dataset(data, ReadOptions(items=items))
        assert list(feedback(dataset)) == [("ann", "a"), ("bob", "b")]
        assert dataset.inventory.titles == ["Mug", "Cap"]
    with pytest.raises(DataError, match=r"/\*\.parquet is not a file"):
        load_dataset(f"{url}/*.parquet", ReadOptions())
