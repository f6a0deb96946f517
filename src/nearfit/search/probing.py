"""What a few queries, tried on a sample of the rows, say of the work that an engine would do."""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats
from nearfit.runtime.threads import blas_threads_for
from nearfit.search import direct, scan, tree
from nearfit.search.axes import MOST_AXES, coordinates_of, principal_axes
from nearfit.search.frame import Frame, sample_of
from nearfit.search.grid import Grid, product_for
from nearfit.search.processors import PROCESSOR
from nearfit.search.rounding import round_rows
from nearfit.search.space import Job, Space, new_job
from nearfit.search.tiles import BYTES, SHORTS

PROBES = 16
SAMPLE_SHARE = 16
_AXES_SAMPLE = 512  # rows that find the axes, and as many that try them
_PROJECTED_WIDTHS = (8, 16, 24, 32, 48, 64, 80, 96, MOST_AXES + 1)


class Pruning(NamedTuple):
    row_ns: float  # for each row and query
    kind: int  # of the tiles
    axes: Floats


def probes_of(space: Space, job: Job) -> Floats:
    # Too few queries cannot speak for those to come, so points stand in.
    source = job.queries if len(job.queries) >= PROBES else space.points[len(space.points) > 1 :]
    return source[:: len(source) // PROBES + 1].astype(np.float64)


def thinned(space: Space) -> Space:
    return space._replace(points=space.points[::SAMPLE_SHARE].copy())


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


def byte_crowd(space: Space, grid: Grid, probes: Floats) -> float:
    """How many times k rows lie within the byte grid's blur, judged by how fast neighbours multiply."""
    small = thinned(space)
    job = new_job(probes, min(16, len(small.points)))
    direct.search(small, job)
    with np.errstate(all="ignore"):
        distances = job.distances[:, 1:]  # the nearest may be the probe itself
        dimension = 1 / np.log(distances[:, -1:] / distances[:, :-1]).mean(axis=1)
        crowd = np.median((1 + scan.blur(grid) / distances[:, 0]) ** dimension)
    return float(crowd) if crowd < scan.BYTE_CROWD else np.inf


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
    sample = coordinates_of(round_rows(grid, space.points, rows, 1))
    queries = coordinates_of(round_rows(grid, probes, np.arange(len(probes), dtype=np.int32), 1))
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
                row_ns = scan.row_ns(width, kind) + passing * scan.full_row_ns(grid.width)
                options.append(Pruning(float(row_ns), kind, axes[: width - 1]))
    return min(options, key=lambda option: option.row_ns)


def _shadows(points: Floats, along: Floats) -> Floats:
    return np.column_stack([along, np.sqrt(np.maximum(_squares(points) - _squares(along), 0))])


def _distances(a: Floats, b: Floats) -> Floats:
    return np.sqrt(np.maximum(_squares(a)[:, None] + _squares(b) - 2 * a @ b.T, 0))


def _squares(points: Floats) -> Floats:
    return np.einsum("ij,ij->i", points, points)
