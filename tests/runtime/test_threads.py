import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

import nearfit as nf
from nearfit.runtime.threads import each, thread_count, using_threads
from tests.search.children import output_of
from tests.search.oracle import awkward, every_distance, nearest


@pytest.mark.parametrize(("kind", "width"), [("gaussian", 3), ("gaussian", 24), ("binary", 6)])
def test_python_threads_may_share_an_index_that_is_not_built_yet(kind, width):
    X, Q = awkward(kind, 3000, width, 0, n_queries=300)
    index, ks = nf.Index(X, n_jobs=2), [1, 5, 5, 20] * 3
    distances, rows = nearest(every_distance(X, Q), 20)
    with ThreadPoolExecutor(6) as threads:
        for k, found in zip(ks, threads.map(lambda k: index.query(Q, k), ks)):
            assert_array_equal(found, (distances[:, :k], rows[:, :k]))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_searches_on_threads_of_its_own():
    script = """
        import multiprocessing, threading, warnings
        import numpy as np
        import nearfit as nf

        def search():
            print(np.array_equal(index.query(X, 5), expected), threading.active_count() > 1, flush=True)

        X = np.random.default_rng(0).normal(size=(5000, 3))
        index = nf.Index(X, n_jobs=2)
        expected = index.query(X, 5)
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads, which is the point
        child = multiprocessing.get_context("fork").Process(target=search)
        child.start()
        child.join()
        search()
    """
    assert output_of(script) == ["True"] * 4


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_stops_a_search_of_many_minutes_and_leaves_the_index_usable():
    script = """
        import os, signal, threading
        import numpy as np
        import nearfit as nf

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
        X = np.random.default_rng(0).normal(size=(100_000, 40))
        index = nf.Index(X, nf.Minkowski(3), n_jobs=2)
        before = index.query(X[:20])
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        signal.alarm(60)  # ends a search that does not listen
        try:
            index.query(X, 50)
        except KeyboardInterrupt:
            print("interrupted", np.array_equal(index.query(X[:20]), before))
    """
    assert output_of(script) == ["interrupted", "True"]


@pytest.mark.parametrize("has_pool", [True, False])
def test_a_thread_that_outlives_the_main_thread_searches_serially(has_pool):
    script = f"""
        import threading
        import numpy as np
        import nearfit as nf

        def search():
            threading.main_thread().join()
            print(np.array_equal(nf.Index(X, n_jobs=2).query(X, 5), expected))

        X = np.random.default_rng(0).normal(size=(5000, 3))
        expected = nf.Index(X, n_jobs={1 + has_pool}).query(X, 5)
        threading.Thread(target=search).start()
    """
    assert output_of(script) == ["True"]


def test_an_error_on_any_thread_reaches_the_caller():
    with using_threads(3), pytest.raises(ZeroDivisionError):
        each(lambda item: 1 / item, range(-50, 50))


def test_work_on_a_thread_starts_no_more_threads():
    with using_threads(3):
        assert each(lambda _: thread_count(), range(9)) == [1] * 9


def test_omp_num_threads_limits_only_the_default(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = thread_count()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for n_jobs, expected in [(None, 1), (3, 3), (-1, cores), (-10_000, 1)]:
        with using_threads(n_jobs):
            assert thread_count() == expected
