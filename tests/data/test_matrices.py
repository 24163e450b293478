"""Each operation on dense and on sparse matrices, against NumPy's."""

import numpy as np
import pytest
from scipy import sparse

from cvxgel.data.numeric import matrices
from cvxgel.data.numeric.arrays import dense

TABLE = np.array([[0, 0, 0], [2.0, 0, -1], [0, 0, 0], [0, 3, 0], [0, 0, 0]])


@pytest.mark.parametrize("dense_entries", [0, 100])
@pytest.mark.parametrize("kind", [np.array, np.asfortranarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("table", [TABLE, TABLE[:, :2], TABLE[:0], TABLE[:, :0]])
def test_no_entry_is_lost_or_moved(table, kind, dense_entries, monkeypatch):
    monkeypatch.setattr(matrices, "_DENSE_ENTRIES", dense_entries)
    matrix, same = kind(table), np.testing.assert_array_equal
    same(found := matrices.entries(matrix), (*table.nonzero(), table[table != 0]))
    same(dense(matrices.from_entries(*found, table.shape)), table)
    same(dense(matrices.from_entries(*(part[::-1] for part in found), table.shape)), table)
    same(matrices.compressed(matrix).toarray(), table)
    wide = np.pad(table, ((0, 0), (0, 4 - table.shape[1])))
    stacked = matrices.stack_rows([matrix, np.ones((1, 4)), matrix], 4)
    same(dense(stacked), np.vstack([wide, np.ones(4), wide]))
