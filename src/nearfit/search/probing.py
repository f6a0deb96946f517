"""What a few queries, tried on a sample of the rows, say of the work that an engine would do."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats
from nearfit.runtime.threads import blas_threads_for
from nearfit.search import cells, direct, scan, tree
from nearfit.search.axes import MOST_AXES, principal_axes
from nearfit.search.frame import Frame, sample_of
from nearfit.search.grid import Grid, product_for, row_ns
from nearfit.search.processors import PROCESSOR
from nearfit.search.rounding import coordinates_of, round_queries, round_rows
from nearfit.search.space import Job, Space, new_job
from nearfit.search.tiles import BYTES, SHORTS

PROBES = 16
SAMPLE_SHARE = 16
_AXES_SAMPLE = 512  # rows that find the axes, and as many that try them
_PROJECTED_WIDTHS = (8, 16, 24, 32, 48, 64, 80, 96, MOST_AXES + 1)


class Pruning(NamedTuple):
    """Principal axes that rule most rows out."""

    passing: float  # the share of the rows that must still be scored in full
    kind: int  # of the tiles
    axes: Floats


class Probes:
    """A few queries that stand for a job's, and what they find among a sample of the rows."""

    def __init__(self, space: Space, job: Job) -> None:
        # Too few queries cannot speak for those to come, so points stand in.
        source = job.queries if len(job.queries) >= PROBES else space.points[len(space.points) > 1 :]
        self.points = source[:: len(source) // PROBES + 1].astype(np.float64)
        self._space = space
        self._k = job.rows.shape[1]

    @cached_property
    def thinned(self) -> Space:
        return self._space._replace(points=self._space.points[::SAMPLE_SHARE].copy())

    @cached_property
    def distances(self) -> Floats:
        """The distances to the sample's nearest rows but the first, which may be the probe itself."""
        count = max(16, 2 + self._k // SAMPLE_SHARE)
        job = new_job(self.points, min(count, len(self.thinned.points)))
        direct.search(self.thinned, job)
        return job.distances[:, 1:]

    @property
    def reaches(self) -> Floats:
        """A generous guess at the distance from each probe to its k-th neighbour among all the rows."""
        return self.distances[:, min(self._k // SAMPLE_SHARE, self.distances.shape[1] - 1)]

    @cached_property
    def contrast(self) -> float:
        """The distance of a k-th neighbour over that between two probes, typically."""
        space = self._space._replace(points=self.points)
        job = new_job(self.points, len(self.points))
        direct.search(space, job)
        with np.errstate(all="ignore"):
            return float(np.median(self.reaches / job.distances[:, len(self.points) // 2]))


def remoteness(space: Space, frame: Frame, queries: Floats) -> float:
    """How far out the nearest of the queries lies, in radii of the frame."""
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = np.abs(queries[:, : space.n_numbers] - frame.centre) * space.scale[: space.n_numbers]
        return float(offsets.max(axis=1, initial=0).min() / frame.radius)


def tree_visits(space: Space, built: tree.Tree, probes: Floats, k: int) -> tuple[float, float]:
    """How many nodes a query visits, and how far away its k-th neighbour is."""
    job = new_job(probes, k + 1)
    job.distances.fill(np.inf)
    visits = tree.search(space, built, job, direct.query_ns(space) / 16)
    return visits / len(probes), np.sort(job.distances[:, -1])[len(probes) // 2]


def byte_crowd(grid: Grid, probes: Probes) -> float:
    """How many times k rows lie within the byte grid's blur, judged by how fast neighbours multiply."""
    distances = probes.distances[:, :15]
    with np.errstate(all="ignore"):
        dimension = 1 / np.log(distances[:, -1:] / distances[:, :-1]).mean(axis=1)
        crowd = np.median((1 + scan.blur(grid) / distances[:, 0]) ** dimension)
    return float(crowd) if crowd < scan.BYTE_CROWD else np.inf


def cell_share(space: Space, grid: Grid, probes: Probes, centres: cells.Centres) -> float:
    """Estimate the share of the rows that a query would scan, in cells with these centres."""
    size = cells.SAMPLE_PER_CELL * len(centres.coordinates)
    # The rows that the centres were fitted to would make the cells look tighter than they are.
    others = cells.sample_rows(len(space.points), 2 * size)[-size:]
    sampled = cells.partition(grid, space.points, others, centres)
    queries = round_queries(grid, probes.points, np.arange(len(probes.points), dtype=np.int32))
    is_reached = cells.gaps(grid, sampled, queries) <= probes.reaches[:, None] * grid.unit
    return float(np.mean(is_reached @ (sampled.stops - sampled.starts))) / len(others)


def pruning_ns(width: int) -> float:
    """What `best_pruning` costs."""
    count = min(width // 2, MOST_AXES)
    return 500_000 + 3000 * width + 150 * count * (width + count)


def has_leading_axes(space: Space) -> bool:
    """Rows that fill all their dimensions are nearly at right angles to each other."""
    sample = sample_of(space)[::4].astype(np.float64)
    with np.errstate(all="ignore"), blas_threads_for(0):
        offsets = (sample - sample.mean(axis=0)) * space.scale[: space.n_numbers]
        offsets /= np.linalg.norm(offsets, axis=1, keepdims=True)
        mean_square = (np.sum((offsets @ offsets.T) ** 2) - len(sample)) / len(sample) ** 2
    return bool(mean_square * space.n_numbers > 2.5)


def best_pruning(space: Space, grid: Grid, probes: Floats, k: int) -> Pruning:
    """The number of axes and the kind of tile for which screening, and scoring what passes, cost least."""
    n, grid = len(space.points), scan.in_one_lane(grid)
    rows = np.linspace(0, n - 1, 2 * _AXES_SAMPLE).astype(np.int32)
    sample = coordinates_of(grid, round_rows(grid, space.points, rows, 1))
    queries = coordinates_of(grid, round_rows(grid, probes, np.arange(len(probes), dtype=np.int32), 1))
    widths = [width for width in _PROJECTED_WIDTHS if 2 * width <= grid.width]
    axes, tried = principal_axes(sample[::2], widths[-1] - 1), sample[1::2]
    # A scan's limit is about at the 3k-th row. If the sample is too thin to show it, fewer rows will pass.
    wanted = 3 * k * len(tried) / n
    place = int(np.clip(wanted, 1, len(tried) - 1))
    options = []
    with blas_threads_for(0):
        reach = np.partition(_distances(queries, tried), place, axis=1)[:, place, None]
        leading = [points @ axes.T.astype(np.float32) for points in (queries, tried)]
        for width in widths:
            shadows = [
                _shadows(points, along[:, : width - 1]) for points, along in zip((queries, tried), leading)
            ]
            bounds, radius = _distances(*shadows), np.ptp(shadows[1], axis=0).max() / 2
            for kind in (SHORTS, BYTES) if PROCESSOR.bytes else (SHORTS,):
                blur = scan.rounding_error(width, kind) * radius / product_for(kind).radius
                passing = np.mean(bounds <= reach + blur) * min(1, wanted / (place + 1)) ** 0.5
                cost = row_ns(width, kind) + passing * scan.full_row_ns(grid.width)
                options.append((cost, Pruning(float(passing), kind, axes[: width - 1])))
    return min(options, key=lambda option: option[0])[1]


def _shadows(points: Floats, along: Floats) -> Floats:
    return np.column_stack([along, np.sqrt(np.maximum(_squares(points) - _squares(along), 0))])


def _distances(a: Floats, b: Floats) -> Floats:
    return np.sqrt(np.maximum(_squares(a)[:, None] + _squares(b) - 2 * a @ b.T, 0))


def _squares(points: Floats) -> Floats:
    return np.einsum("ij,ij->i", points, points)
