"""Cells hide no neighbour, and they spare a query most of the rows where there are clusters."""

import numpy as np
import pytest

import nearfit as nf
from nearfit.runtime.threads import using_threads
from nearfit.search import cell_scan, cells
from nearfit.search.planner import Planner
from nearfit.search.rounding import coordinates_of, round_queries
from nearfit.search.space import make_space, new_job
from nearfit.search.tiles import BYTES, SHORTS
from tests.search.engines import assert_answers, by_scan
from tests.search.oracle import AWKWARD, awkward, every_distance, nearest

LAYOUTS = [(SHORTS, False), (BYTES, False), (SHORTS, True), (BYTES, True)]


def space_of(X, groups=None):
    return make_space(X, np.ones(X.shape[1]), X.shape[1], 2, groups)


def clusters(n, width, count=12):
    rng = np.random.default_rng(0)
    return 3 * rng.normal(size=(count, width))[rng.integers(count, size=n)] + rng.normal(size=(n, width))


@pytest.mark.parametrize("kind", AWKWARD)
def test_no_row_of_a_cell_is_nearer_than_its_bound(kind):
    X, Q = awkward(kind, 500, 6, seed=1)
    grid = Planner(space_of(X)).scans.short_grid
    divided = cells.partition(grid, X, np.arange(len(X), dtype=np.int32), cells.find_centres(grid, X, 20))
    rows, queries = (round_queries(grid, each, np.arange(len(each), dtype=np.int32)) for each in (X, Q))
    distances = every_distance(*(coordinates_of(grid, each).astype(float) for each in (rows, queries)))
    members = [divided.rows[start:stop] for start, stop in zip(divided.starts, divided.stops)]
    assert sorted(np.concatenate(members)) == list(range(len(X)))
    nearest_members = np.column_stack([distances[:, each].min(axis=1) for each in members])
    assert (cells.gaps(grid, divided, queries) <= nearest_members * (1 + 1e-6)).all()


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize(("tiles", "is_projected"), LAYOUTS)
def test_a_table_against_itself_equals_the_oracle(kind, tiles, is_projected):
    X, _ = awkward(kind, 400, 17, seed=2)
    job = new_job(X.copy(), 6)
    by_scan(tiles, space_of(X), job, is_projected, n_cells=14)
    assert_answers(job, nearest(every_distance(X, X), 6), least_share=0)


@pytest.mark.parametrize(("tiles", "is_projected"), LAYOUTS)
@pytest.mark.parametrize("n_queries", [90, 900])
@pytest.mark.parametrize(("n_cells", "k"), [(1, 3), (30, 3), (30, 80), (70, 9)])
def test_cells_answer_clustered_rows_themselves(tiles, is_projected, n_queries, n_cells, k):
    X = clusters(900, 20)
    groups = np.arange(len(X), dtype=np.int32) // 3
    job = new_job(X[:n_queries], k, groups[:n_queries])
    with using_threads(3):
        by_scan(tiles, space_of(X, groups), job, is_projected, n_cells)
    distances = np.where(groups[:n_queries, None] == groups, np.inf, every_distance(X, X[:n_queries]))
    assert_answers(job, nearest(distances, k), least_share=0.99)


def test_a_cell_too_large_for_one_block_still_reads_its_reports(monkeypatch):
    monkeypatch.setattr("nearfit.search.scan.block_size", lambda scan, k: 12)
    X, _ = awkward("gaussian", 700, 5, seed=3)
    job = new_job(X, 7)
    by_scan(SHORTS, space_of(X), job, n_cells=14)
    assert_answers(job, nearest(every_distance(X, X), 7))


def test_reports_spare_visits_where_no_bound_can(monkeypatch):
    X, _ = awkward("gaussian", 2000, 40, seed=0)
    routes, new_route = [], cell_scan._new_route
    monkeypatch.setattr(cell_scan, "_new_route", lambda *args: routes.append(new_route(*args)) or routes[-1])
    with using_threads(1):
        by_scan(SHORTS, space_of(X), new_job(X, 2), n_cells=60)
    assert sum(route.counts.sum() for route in routes) < 0.75 * len(X) * len(routes)


def test_the_planner_divides_clustered_rows_into_cells():
    X = clusters(20_000, 40)
    job = new_job(X, 10)
    plan = Planner(space_of(X)).plan(job)
    assert "cell" in plan.engine
    distances, rows = nf.Index(X).query(X, 10)
    np.testing.assert_array_equal((distances[::999], rows[::999]), nearest(every_distance(X, X[::999]), 10))


def test_an_index_that_is_asked_more_and_more_gives_one_answer():
    X = clusters(12_000, 16)
    index, expected = nf.Index(X[3000:]), nearest(every_distance(X[3000:], X[:9]), 4)
    for count in (9, 700, 3000, 3000, 9, 3000):
        distances, rows = index.query(X[:count], 4)
        np.testing.assert_array_equal((distances[:9], rows[:9]), expected)
