"""A sparse matrix that can stand where encoded rows do. It is apart because importing SciPy is slow."""

from scipy.sparse import csr_array

from nearfit.arrays import Ints


class SparseRows(csr_array):
    """A CSR matrix with the two members of an array by which rows are counted and picked."""

    def __len__(self) -> int:
        return self.shape[0]

    def take(self, rows: Ints, axis: int = 0) -> "SparseRows":
        return self[rows]
