import numpy as np
import scipy.sparse as sp

from svmtree._model.functions import DecisionFunctions
from svmtree._utils.csr import Csr


def test_long_sums_that_cancel_keep_their_digits():
    # As in a node of many support vectors at their bound, sorted by class.
    coefs = np.repeat(np.float32([[16, -16]]), 20_000, axis=1)
    values = np.random.default_rng(0).random((20, coefs.size), np.float32)
    functions = DecisionFunctions(np.zeros(1), False, Csr.from_scipy(sp.csr_array(coefs)))
    margins = functions.evaluate_first(values)
    np.testing.assert_allclose(margins, values.astype(float) @ coefs[0], rtol=0, atol=3e-3)
