from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from whyrec.history import Likers
from whyrec.items.titles import TitleSearch
from whyrec.vocabulary import Vocabulary

PLAIN = str.maketrans({"A": "a", "é": "e", "\n": " "})
texts = st.text("aAeé用 \n", max_size=5)


@given(
    st.lists(st.tuples(st.none() | texts, st.integers(0, 2)), min_size=1, max_size=8),
    st.dictionaries(st.integers(0, 9), texts, max_size=4),
    st.sets(st.integers(0, 9), max_size=3),
    texts,
    st.integers(1, 10),
)
def test_search_agrees_with_reading_every_title(items, live, hidden, text, limit):
    titles, n_likes = zip(*items, strict=True)
    ids = [f"e{row}" for row in range(len(items))]
    likers = Likers(np.cumsum([0, *n_likes]), np.zeros(sum(n_likes), int))
    search = TitleSearch(SimpleNamespace(titles=titles, items=Vocabulary(ids), likers=likers))

    by_likes = sorted(range(len(items)), key=lambda row: -n_likes[row])
    shown = {row: titles[row] or ids[row] for row in by_likes if row not in live} | live
    plain = {row: title.translate(PLAIN) for row, title in shown.items() if row not in hidden}
    words = text.translate(PLAIN).split()
    expected = [row for row, title in plain.items() if all(word in title for word in words)]
    expected.sort(key=lambda row: not plain[row].startswith(" ".join(words)))

    is_hidden = np.isin(np.arange(10), list(hidden))
    assert search.matches(text, live, is_hidden, limit).tolist() == expected[:limit]
