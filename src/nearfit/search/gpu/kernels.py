"""The three Triton kernels.

An *estimate* is half a row's squared length less its product with the query, both rounded to float16. It
ranks a query's rows as their squared distances do. Padding rows have an infinite half norm, and a row of the
group that a query avoids gets an infinite estimate. `groups` and `avoided` are None if no query avoids any.

Offsets into matrices are int64, since those can have more than 2³¹ cells. Only constants are annotated,
because Triton gives a parameter's annotation a meaning of its own.
"""

import triton
import triton.language as tl


@triton.jit
def bundle_minima(
    queries,
    rows,
    half_norms,
    groups,
    avoided,
    out,
    n_queries,
    n_bundles,
    depth,
    WIDTH: tl.constexpr,
    QUERIES: tl.constexpr,
    BUNDLES: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Find each query's least estimate in each bundle of `depth` rows.

    A tile takes one row from each of BUNDLES bundles, so a bundle's minimum needs no exchange between
    threads. `half_norms` and `groups` are laid out as (tile, bundle).
    """
    positions = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)
    bundles = tl.program_id(1) * BUNDLES + tl.arange(0, BUNDLES)
    columns = tl.arange(0, COLUMNS)
    in_range = tl.minimum(positions, n_queries - 1)
    query_cells = queries + in_range.to(tl.int64)[:, None] * WIDTH + columns[None, :]
    if WIDTH == COLUMNS:
        block = tl.load(query_cells)
    if groups is not None:
        own_groups = tl.load(avoided + in_range)

    least = tl.full((QUERIES, BUNDLES), float("inf"), tl.float32)
    for tile in range(depth):
        numbers = bundles.to(tl.int64) * depth + tile
        row_cells = rows + numbers[None, :] * WIDTH + columns[:, None]
        products = tl.zeros((QUERIES, BUNDLES), tl.float32)
        if WIDTH == COLUMNS:
            products = tl.dot(block, tl.load(row_cells), products)
        else:
            for first in range(0, WIDTH, COLUMNS):
                products = tl.dot(tl.load(query_cells + first), tl.load(row_cells + first), products)
        estimates = tl.load(half_norms + tile * n_bundles + bundles)[None, :] - products
        if groups is not None:
            is_avoided = tl.load(groups + tile * n_bundles + bundles)[None, :] == own_groups[:, None]
            estimates = tl.where(is_avoided, float("inf"), estimates)
        least = tl.minimum(least, estimates)

    cells = out + positions.to(tl.int64)[:, None] * n_bundles + bundles[None, :]
    tl.store(cells, least, positions[:, None] < n_queries)


@triton.jit
def reopen(
    queries,
    rows,
    half_norms,
    groups,
    avoided,
    chosen,
    out,
    n_chosen,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    SLOTS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Estimate every row of each query's chosen bundles."""
    query = tl.program_id(0).to(tl.int64)
    slots = tl.program_id(1) * SLOTS + tl.arange(0, SLOTS)
    is_slot = slots < n_chosen * DEPTH
    numbers = tl.load(chosen + query * n_chosen + slots // DEPTH, is_slot, 0) * DEPTH + slots % DEPTH

    products = tl.zeros((SLOTS,), tl.float32)
    for first in range(0, WIDTH, COLUMNS):
        columns = first + tl.arange(0, COLUMNS)
        point = tl.load(queries + query * WIDTH + columns).to(tl.float32)
        block = tl.load(rows + numbers[:, None] * WIDTH + columns[None, :]).to(tl.float32)
        products += tl.sum(block * point[None, :], 1)

    estimates = tl.load(half_norms + numbers) - products
    if groups is not None:
        is_avoided = tl.load(groups + numbers) == tl.load(avoided + query)
        estimates = tl.where(is_avoided, float("inf"), estimates)
    tl.store(out + query * n_chosen * DEPTH + slots, estimates, is_slot)


@triton.jit
def measure(
    queries,
    points,
    scale,
    candidates,
    out,
    n_candidates,
    n_rows,
    n_numbers,
    width,
    SLOTS: tl.constexpr,
):
    """Measure each query's candidates as `space` does. A candidate past the last row is infinitely far.

    It must be launched with `enable_fp_fusion=False`, since a fused multiply-add rounds differently.
    """
    query = tl.program_id(0).to(tl.int64)
    slots = tl.program_id(1) * SLOTS + tl.arange(0, SLOTS)
    is_slot = slots < n_candidates
    numbers = tl.load(candidates + query * n_candidates + slots, is_slot, n_rows)
    is_row = numbers < n_rows
    row_cells = points + numbers * width
    query_cells = queries + query * width

    total = tl.zeros((SLOTS,), tl.float64)
    for j in range(n_numbers):
        values = tl.load(row_cells + j, is_row, 0).to(tl.float64)
        difference = (values - tl.load(query_cells + j).to(tl.float64)) * tl.load(scale + j)
        total += difference * difference
    for j in range(n_numbers, width):
        codes = tl.load(row_cells + j, is_row, 0).to(tl.float64)
        step = tl.where(codes != tl.load(query_cells + j).to(tl.float64), tl.load(scale + j), 0.0)
        total += step * step

    # In float64, this square root is correctly rounded.
    tl.store(out + query * n_candidates + slots, tl.where(is_row, tl.sqrt(total), float("inf")), is_slot)
