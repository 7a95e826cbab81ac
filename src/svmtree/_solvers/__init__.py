"""Solvers for one two-class problem. They know no tree and no label.

All of them solve the same dual, written with signed coefficients b_i = y_i alpha_i:

    maximise    t.b - 1/2 b'Kb
    subject to  sum(b) = 0,  lower <= b <= upper

The model is f = Kb + bias, and the equality leaves the bias unpenalised. An ordinary SVM has
targets t = y, with bounds [0, C_i] for y = +1 and [-C_i, 0] for y = -1. In the primal, row i costs
upper_i * max(0, t_i - f_i) - lower_i * max(0, f_i - t_i). The squared hinge squares both maxima.

A solver keeps its state between calls, so solving again with wider bounds is a warm start.
"""
