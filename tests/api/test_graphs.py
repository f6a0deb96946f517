"""Other libraries make the same of nearfit's graphs as of scikit-learn's exact neighbours.

The tests of UMAP and scanpy run the manual's own blocks, where those packages are installed.
"""

import numpy as np
import pytest
from sklearn.cluster import SpectralClustering
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors

import nearfit as nf
from tests.test_docs import BLOCK, ROOT

X = np.random.default_rng(0).normal(size=(200, 5))


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours.toarray(), theirs.toarray(), rtol=1e-4, atol=1e-7)


def after_the_manuals_block_with(text):
    """Run the page's first block and the one with this text, and return the names that they define."""
    blocks = [block[3] for block in BLOCK.finditer((ROOT / "docs/graphs.md").read_text(encoding="utf-8"))]
    (chosen,) = (code for code in blocks if text in code)
    names = {}
    exec(blocks[0] + chosen, names)
    return names


class Affinities(TSNE):
    """It stops before the layout, which is slow, and gives the probabilities that decide it."""

    def _tsne(self, P, *arguments, **options):
        return P


@pytest.fixture(params=["graph", "transformer"])
def graph_of(request):
    if request.param == "graph":
        return lambda k: nf.Neighbors(X, scale=False).graph(k, include_self=True)
    return lambda k: nf.KNeighborsTransformer(n_neighbors=k, scale=False).fit_transform(X)


def test_tsne_gets_the_affinities_that_it_would_find_itself(graph_of):
    ours = Affinities(perplexity=10, metric="precomputed", init="random").fit(graph_of(31))
    assert_same(ours.embedding_, Affinities(perplexity=10, init="random").fit(X).embedding_)


def test_spectral_clustering_finds_the_clusters_that_it_would_find_itself(graph_of):
    def fitted(affinity, data):
        return SpectralClustering(3, affinity=affinity, n_neighbors=10, random_state=0).fit(data)

    ours, theirs = fitted("precomputed_nearest_neighbors", graph_of(10)), fitted("nearest_neighbors", X)
    assert_same(ours.affinity_matrix_, theirs.affinity_matrix_)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)


@pytest.mark.slow
def test_tsne_in_the_manual():
    names = after_the_manuals_block_with("TSNE(")
    theirs = TSNE(perplexity=30, init="random", random_state=0).fit_transform(names["X"])
    np.testing.assert_allclose(names["picture"], theirs, atol=1e-3)


@pytest.mark.slow
def test_umap_in_the_manual():
    umap = pytest.importorskip("umap")
    names = after_the_manuals_block_with("UMAP(")
    distances, rows = (
        NearestNeighbors(n_neighbors=15, algorithm="kd_tree").fit(names["X"]).kneighbors(names["X"])
    )
    theirs = umap.UMAP(n_neighbors=15, precomputed_knn=(rows, distances), random_state=0)
    np.testing.assert_allclose(names["layout"], theirs.fit_transform(names["X"]), atol=1e-3)


@pytest.mark.slow
def test_scanpy_in_the_manual():
    scanpy = pytest.importorskip("scanpy")
    names = after_the_manuals_block_with("sc.pp.neighbors(")
    theirs = scanpy.AnnData(names["X"])
    scanpy.pp.neighbors(theirs, n_neighbors=15, transformer="sklearn")
    assert_same(names["cells"].obsp["connectivities"], theirs.obsp["connectivities"])
